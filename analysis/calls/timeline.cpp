#include "analysis/calls/timeline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/calls/stack_tracker.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

// A timestamp, and how many of the thread's instructions came before it.
struct TimeMark {
    uint64_t clock = 0;
    uint64_t time = 0;
};

// What must be known of a thread before its first slice can begin: its timestamps, and the callers that only later
// returns reveal.
class TimelineFirstPass final : public StackListener {
public:
    TimelineFirstPass(const tracefile::Trace& trace, uint64_t& latest_time)
        : trace_(trace), latest_time_(latest_time), time_at_start_(latest_time) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        if (depth_++ > 0) return;
        if (entry == Entry::caller) {
            callers[fresh_start_].push_back(function);
        } else {
            fresh_start_ = clock;
        }
    }
    void on_leave(uint64_t /*clock*/) override { --depth_; }
    void on_timestamp(uint64_t ticks, uint64_t clock) override {
        if (ticks == 0) return;  // the counter is not running
        latest_time_ = trace_.clock ? trace_.clock->nanoseconds(ticks) : ticks;
        marks.push_back({clock, marks.empty() ? latest_time_ : std::max(latest_time_, marks.back().time)});
    }

    // A thread too short to have a timestamp starts at the last one of any other.
    void ensure_mark(uint64_t earliest) {
        if (marks.empty()) marks.push_back({0, std::max(time_at_start_, earliest)});
    }

    std::vector<TimeMark> marks;
    std::map<uint64_t, std::vector<uint32_t>> callers;  // by the clock of a fresh start; innermost first

private:
    const tracefile::Trace& trace_;
    uint64_t& latest_time_;
    uint64_t time_at_start_;
    uint64_t fresh_start_ = 0;
    size_t depth_ = 0;
};

// The median time of an instruction between timestamps, or 0 if no two of them tell. A mean would include sleeps.
double usual_pace(const PerThread<TimelineFirstPass>& first_passes) {
    std::vector<double> paces;
    for (const auto& [key, first_pass] : first_passes) {
        for (size_t i = 1; i < first_pass.marks.size(); ++i) {
            const TimeMark &from = first_pass.marks[i - 1], &to = first_pass.marks[i];
            if (to.clock == from.clock || to.time == from.time) continue;
            paces.push_back(static_cast<double>(to.time - from.time) / static_cast<double>(to.clock - from.clock));
        }
    }
    if (paces.empty()) return 0;
    std::ranges::nth_element(paces, paces.begin() + paces.size() / 2);
    return paces[paces.size() / 2];
}

// Spreads a thread's instructions evenly between its timestamps. The clock must not go back.
class Timing {
public:
    Timing(const std::vector<TimeMark>& marks, double pace) : marks_(marks), pace_(pace) {}

    uint64_t time_at(uint64_t clock) {
        if (pace_ == 0) return clock;
        while (next_ < marks_.size() && marks_[next_].clock <= clock) ++next_;
        if (next_ == 0) return marks_[0].time - std::min(marks_[0].time, at_usual_pace(marks_[0].clock - clock));
        const TimeMark& from = marks_[next_ - 1];
        if (next_ == marks_.size()) return from.time + at_usual_pace(clock - from.clock);
        const TimeMark& to = marks_[next_];
        const auto scaled = static_cast<__uint128_t>(to.time - from.time) * (clock - from.clock);
        return from.time + static_cast<uint64_t>(scaled / (to.clock - from.clock));
    }

private:
    uint64_t at_usual_pace(uint64_t instructions) const {
        constexpr double longest = 1e18;
        return static_cast<uint64_t>(std::min(pace_ * static_cast<double>(instructions), longest));
    }

    const std::vector<TimeMark>& marks_;
    double pace_;
    size_t next_ = 0;
};

// What all tracks share.
struct TimelineState {
    TimelineListener& listener;
    size_t depth = 0;
    double pace = 0;
    std::vector<bool> drawn;  // by function: whether its calls get slices
    std::vector<bool> roots;  // by function: whether drawing starts there
    TimelineSummary summary;
};

class Track final : public StackListener {
public:
    Track(TimelineState& timeline, const TimelineFirstPass& first_pass, size_t number)
        : timeline_(timeline), first_pass_(first_pass), timing_(first_pass.marks, timeline.pace), number_(number) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        if (entry == Entry::caller) {
            ++depth_;  // its slice began with the fresh start
            return;
        }
        if (depth_++ == 0 && first_pass_.callers.contains(clock)) {
            const std::vector<uint32_t>& callers = first_pass_.callers.at(clock);
            std::for_each(callers.rbegin(), callers.rend(), [&](uint32_t caller) { push(caller, clock); });
        }
        push(function, clock);
    }

    void on_leave(uint64_t clock) override {
        pop(clock);
        --depth_;
    }

    // A walk that stops early leaves callers unfound.
    void finish() {
        while (!frames_.empty()) pop(clock_);
    }

    void on_shown(bool shown, uint64_t clock) override {
        shown_ = shown;
        for (const Slice& slice : frames_) {
            if (slice.drawn) shown ? begin(slice.function, clock) : end(clock);
        }
    }

    void on_gap(const decode::Gap& gap, uint64_t clock) override {
        if (!shown_ || std::exchange(last_gap_, clock) == clock) return;
        timeline_.listener.on_gap(number_, gap, timing_.time_at(clock));
    }

private:
    struct Slice {
        uint32_t function = 0;
        uint32_t level = 0;  // the number of drawn frames from the outermost to this one
        bool in_root = false;
        bool drawn = false;
    };

    void push(uint32_t function, uint64_t clock) {
        const Slice below = frames_.empty() ? Slice{} : frames_.back();
        const bool in_root = below.in_root || timeline_.roots[function];
        const bool drawn = in_root && below.level < timeline_.depth && timeline_.drawn[function];
        frames_.push_back({function, below.level + (drawn ? 1 : 0), in_root, drawn});
        if (shown_ && drawn) begin(function, clock);
    }

    void pop(uint64_t clock) {
        clock_ = clock;
        if (shown_ && frames_.back().drawn) end(clock);
        frames_.pop_back();
    }

    void begin(uint32_t function, uint64_t clock) {
        ++timeline_.summary.slices;
        timeline_.listener.on_begin(number_, function, timing_.time_at(clock));
    }

    void end(uint64_t clock) { timeline_.listener.on_end(number_, timing_.time_at(clock)); }

    TimelineState& timeline_;
    const TimelineFirstPass& first_pass_;
    Timing timing_;
    size_t number_;
    std::vector<Slice> frames_;  // the callers that are yet to be found, then the stack
    size_t depth_ = 0;           // of the stack alone
    uint64_t clock_ = 0;         // when a frame was last left
    std::optional<uint64_t> last_gap_;
    bool shown_ = true;
};

void choose_unit(const tracefile::Trace& trace, PerThread<TimelineFirstPass>& first_passes, TimelineState& timeline) {
    timeline.pace = usual_pace(first_passes);
    if (timeline.pace == 0) return;
    timeline.summary.unit = trace.clock ? TimeUnit::nanoseconds : TimeUnit::ticks;
    uint64_t earliest = ~uint64_t{0};
    for (const auto& [key, first_pass] : first_passes) {
        if (!first_pass.marks.empty()) earliest = std::min(earliest, first_pass.marks.front().time);
    }
    for (auto& [key, first_pass] : first_passes) first_pass.ensure_mark(earliest);
}

}  // namespace

TimelineSummary walk_timeline(const tracefile::Trace& trace, const Walk& walk, Selection selection, size_t depth,
                              TimelineListener& listener) {
    const std::vector<std::string> roots = std::exchange(selection.functions, {});
    const BinaryFilter draws_binary = std::exchange(selection.binary, {});
    FunctionTable functions;
    PerThread<TimelineFirstPass> first_passes;
    uint64_t latest_time = 0;
    StackTracker first_tracker(functions, [&](const decode::Context& context) -> StackListener& {
        return first_passes.try_emplace(thread_key_of(context), trace, latest_time).first->second;
    });
    walk(first_tracker);

    TimelineState timeline{.listener = listener, .depth = depth};
    choose_unit(trace, first_passes, timeline);
    timeline.roots = roots.empty() ? std::vector(functions.size(), true) : functions.find(roots);
    for (uint32_t id = 0; id < functions.size(); ++id) {
        timeline.drawn.push_back(!draws_binary || draws_binary(functions[id].binary));
    }

    listener.on_start(functions, timeline.summary.unit);
    PerThread<Track> tracks;
    StackTracker second_tracker(functions, [&](const decode::Context& context) -> StackListener& {
        const ThreadKey key = thread_key_of(context);
        listener.on_track(context);
        return tracks.try_emplace(key, timeline, first_passes.at(key), tracks.size()).first->second;
    });
    walk_selected(trace, walk, selection, second_tracker);
    second_tracker.finish();
    for (auto& [key, track] : tracks) track.finish();
    if (timeline.summary.slices == 0) fail("the options select none of the calls in the trace");
    listener.on_finish();
    return timeline.summary;
}

}  // namespace cstrace::analysis
