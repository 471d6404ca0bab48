#include "analysis/calls/timeline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/calls/group_tracker.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

// Finds what must be known of a thread before its first slice can begin: the pace, and the callers that only later
// returns reveal.
class TimelineFirstPass final : public TimedStackListener {
public:
    explicit TimelineFirstPass(Timing& timing) : timer(timing, *this) {}

    void on_enter(uint32_t function, Entry entry, const Spent& now) override {
        if (depth_++ > 0) return;
        if (entry == Entry::caller) {
            callers[fresh_start_].push_back(function);
        } else {
            fresh_start_ = now.instructions;
        }
    }
    void on_leave(const Spent& /*now*/) override { --depth_; }

    StackTimer timer;
    std::map<uint64_t, std::vector<uint32_t>> callers;  // by the clock of a fresh start; innermost first

private:
    uint64_t fresh_start_ = 0;
    size_t depth_ = 0;
};

// What all tracks share.
struct TimelineState {
    TimelineListener& listener;
    size_t depth = 0;
    std::vector<bool> drawn;  // by function: whether its calls get slices
    std::vector<bool> roots;  // by function: whether drawing starts there
    TimelineSummary summary;
};

class Track final : public TimedStackListener {
public:
    Track(TimelineState& timeline, Timing& timing, const TimelineFirstPass& first_pass, size_t number)
        : timer(timing, *this), timeline_(timeline), first_pass_(first_pass), number_(number) {}

    void on_start(uint64_t time) override { start_ = time; }

    void on_enter(uint32_t function, Entry entry, const Spent& now) override {
        if (entry == Entry::caller) {
            ++depth_;  // its slice began with the fresh start
            return;
        }
        if (depth_++ == 0 && first_pass_.callers.contains(now.instructions)) {
            const std::vector<uint32_t>& callers = first_pass_.callers.at(now.instructions);
            std::for_each(callers.rbegin(), callers.rend(), [&](uint32_t caller) { push(caller, time_at(now)); });
        }
        push(function, time_at(now));
    }

    void on_leave(const Spent& now) override {
        pop(time_at(now));
        --depth_;
    }

    // A walk that stops early leaves callers unfound.
    void finish() {
        timer.finish();
        while (!frames_.empty()) pop(last_left_);
    }

    void on_shown(bool shown, const Spent& now) override {
        shown_ = shown;
        for (const Slice& slice : frames_) {
            if (slice.drawn) shown ? begin(slice.function, time_at(now)) : end(time_at(now));
        }
    }

    void on_wait(const Wait& wait, const Spent& before) override {
        if (shown_ && !frames_.empty() && frames_.back().level > 0 && timeline_.summary.resolution.has_time())
            timeline_.listener.on_wait(number_, wait, time_at(before));
    }

    void on_gap(const decode::Gap& gap, const Spent& now) override {
        if (!shown_ || std::exchange(last_gap_, now.instructions) == now.instructions) return;
        timeline_.listener.on_gap(number_, gap, time_at(now));
    }

    StackTimer timer;

private:
    struct Slice {
        uint32_t function = 0;
        uint32_t level = 0;  // the number of drawn frames from the outermost to this one
        bool in_root = false;
        bool drawn = false;
    };

    uint64_t time_at(const Spent& now) const {
        return timeline_.summary.resolution.has_time() ? start_ + now.elapsed() : now.instructions;
    }

    void push(uint32_t function, uint64_t time) {
        const Slice below = frames_.empty() ? Slice{} : frames_.back();
        const bool in_root = below.in_root || timeline_.roots[function];
        const bool drawn = in_root && below.level < timeline_.depth && timeline_.drawn[function];
        frames_.push_back({function, below.level + (drawn ? 1 : 0), in_root, drawn});
        if (shown_ && drawn) begin(function, time);
    }

    void pop(uint64_t time) {
        last_left_ = time;
        if (shown_ && frames_.back().drawn) end(time);
        frames_.pop_back();
    }

    void begin(uint32_t function, uint64_t time) {
        ++timeline_.summary.slices;
        timeline_.listener.on_begin(number_, function, time);
    }

    void end(uint64_t time) { timeline_.listener.on_end(number_, time); }

    TimelineState& timeline_;
    const TimelineFirstPass& first_pass_;
    size_t number_;
    std::vector<Slice> frames_;  // the callers that are yet to be found, then the stack
    size_t depth_ = 0;           // of the stack alone
    uint64_t start_ = 0;
    uint64_t last_left_ = 0;
    std::optional<uint64_t> last_gap_;
    bool shown_ = true;
};

}  // namespace

TimelineSummary walk_timeline(const tracefile::Trace& trace, const Walk& walk, Selection selection, size_t depth,
                              TimelineListener& listener) {
    const std::vector<std::string> roots = std::exchange(selection.functions, {});
    const BinaryFilter draws_binary = std::exchange(selection.binary, {});
    FunctionTable functions;
    Timing timing(trace);
    PerThread<TimelineFirstPass> first_passes;
    GroupTracker first_tracker(functions, [&](const decode::Context& context) -> StackListener& {
        return first_passes.try_emplace(thread_key_of(context), timing).first->second.timer;
    });
    walk(first_tracker);
    for (auto& [key, first_pass] : first_passes) first_pass.timer.finish();

    TimelineState timeline{.listener = listener, .depth = depth, .summary = {timing.resolution()}};
    timeline.roots = roots.empty() ? std::vector(functions.size(), true) : functions.find(roots);
    for (uint32_t id = 0; id < functions.size(); ++id) {
        timeline.drawn.push_back(!draws_binary || draws_binary(functions[id].binary));
    }

    listener.on_start(functions, timeline.summary.resolution.unit);
    timing.rewind();
    PerThread<Track> tracks;
    GroupTracker second_tracker(functions, [&](const decode::Context& context) -> StackListener& {
        const ThreadKey key = thread_key_of(context);
        listener.on_track(context);
        return tracks.try_emplace(key, timeline, timing, first_passes.at(key), tracks.size()).first->second.timer;
    });
    walk_selected(trace, walk, selection, second_tracker);
    second_tracker.finish();
    for (auto& [key, track] : tracks) track.finish();
    if (timeline.summary.slices == 0) fail("the options select none of the calls in the trace");
    listener.on_finish();
    return timeline.summary;
}

}  // namespace cstrace::analysis
