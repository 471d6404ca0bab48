#include "report/calls/timeline.h"

#include <algorithm>

#include "analysis/calls/stack_tracker.h"
#include "analysis/names.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "report/spelling.h"

namespace cstrace::report {
namespace {

struct TimeMark {
    uint64_t clock = 0;
    uint64_t time = 0;
};

// What the first walk learns of a thread, because a slice cannot begin without it.
class TimelineFirstPass final : public analysis::StackListener {
public:
    TimelineFirstPass(const tracefile::Trace& trace, uint64_t& latest_time)
        : trace_(trace), latest_time_(latest_time), time_at_start_(latest_time) {}

    void on_enter(uint32_t function, analysis::Entry entry, uint64_t clock) override {
        if (depth_++ > 0) return;
        if (entry == analysis::Entry::caller) {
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
double usual_pace(const analysis::PerThread<TimelineFirstPass>& surveys) {
    std::vector<double> paces;
    for (const auto& [key, first_pass] : surveys) {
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
struct TimelineWriter {
    Output& out;
    size_t depth = 0;
    double pace = 0;
    std::vector<std::string> labels;  // by function: the fields that name it, or empty if it is not drawn
    std::vector<bool> roots;          // by function: whether drawing starts there
    TimelineSummary summary;
    std::string_view separator = "\n";

    void write(std::string_view event) {
        out.write(std::exchange(separator, ",\n"));
        out.write(event);
    }
};

class Track final : public analysis::StackListener {
public:
    Track(TimelineWriter& writer, const TimelineFirstPass& first_pass, std::string ids)
        : writer_(writer), first_pass_(first_pass), timing_(first_pass.marks, writer.pace), ids_(std::move(ids)) {}

    void on_enter(uint32_t function, analysis::Entry entry, uint64_t clock) override {
        if (entry == analysis::Entry::caller) {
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
            if (slice.drawn) shown ? begin(slice.function, clock) : write_event("E", clock, "");
        }
    }

    void on_gap(const decode::Gap& gap, uint64_t clock) override {
        if (!shown_ || std::exchange(last_gap_, clock) == clock) return;
        write_event("i", clock,
                    fmt::format(R"(,"s":"t","cat":"gap","name":{})", json_string("gap: " + analysis::gap_name(gap))));
    }

private:
    struct Slice {
        uint32_t function = 0;
        uint32_t level = 0;  // how many are drawn, up to and with this one
        bool in_root = false;
        bool drawn = false;
    };

    void push(uint32_t function, uint64_t clock) {
        const Slice below = frames_.empty() ? Slice{} : frames_.back();
        const bool in_root = below.in_root || writer_.roots[function];
        const bool drawn = in_root && below.level < writer_.depth && !writer_.labels[function].empty();
        frames_.push_back({function, below.level + (drawn ? 1 : 0), in_root, drawn});
        if (shown_ && drawn) begin(function, clock);
    }

    void pop(uint64_t clock) {
        clock_ = clock;
        if (shown_ && frames_.back().drawn) write_event("E", clock, "");
        frames_.pop_back();
    }

    void begin(uint32_t function, uint64_t clock) {
        ++writer_.summary.slices;
        write_event("B", clock, writer_.labels[function]);
    }

    void write_event(std::string_view phase, uint64_t clock, std::string_view fields) {
        const uint64_t time = timing_.time_at(clock);  // the format counts in microseconds
        writer_.write(
            fmt::format(R"({{"ph":"{}",{},"ts":{}.{:03}{}}})", phase, ids_, time / 1000, time % 1000, fields));
    }

    TimelineWriter& writer_;
    const TimelineFirstPass& first_pass_;
    Timing timing_;
    std::string ids_;
    std::vector<Slice> frames_;  // the callers that are yet to be found, then the stack
    size_t depth_ = 0;           // of the stack alone
    uint64_t clock_ = 0;         // when a frame was last left
    std::optional<uint64_t> last_gap_;
    bool shown_ = true;
};

std::string_view unit_note(TimeUnit unit) {
    if (unit == TimeUnit::nanoseconds) return "";
    return unit == TimeUnit::ticks ? " [1 ns = 1 timestamp tick]" : " [1 ns = 1 instruction]";
}

// Names a thread's track, and returns the fields that refer to it.
std::string declare_track(const tracefile::Trace& trace, const decode::Context& context, TimelineWriter& writer) {
    constexpr uint64_t beyond_real_ids = uint64_t{1} << 23;
    const decode::Thread& thread = *context.thread;
    const bool is_thread = thread.tid > 0;
    const uint64_t pid = is_thread ? std::max(thread.pid, 1) : beyond_real_ids;
    const uint64_t tid = is_thread ? thread.tid : beyond_real_ids + 1 + context.source;
    std::string ids = fmt::format(R"("pid":{},"tid":{})", pid, tid);
    const auto name = [&](std::string_view what, const std::string& text) {
        writer.write(fmt::format(R"({{"ph":"M",{},"name":"{}","args":{{"name":{}}}}})", ids, what,
                                 json_string(text + std::string(unit_note(writer.summary.unit)))));
    };
    if (!is_thread || thread.pid == thread.tid) name("process_name", is_thread ? thread.comm : "CPUs");
    name("thread_name", is_thread ? thread.comm : analysis::thread_label(trace, context));
    return ids;
}

void choose_unit(const tracefile::Trace& trace, analysis::PerThread<TimelineFirstPass>& surveys,
                 TimelineWriter& writer) {
    writer.pace = usual_pace(surveys);
    if (writer.pace == 0) return;
    writer.summary.unit = trace.clock ? TimeUnit::nanoseconds : TimeUnit::ticks;
    uint64_t earliest = ~uint64_t{0};
    for (const auto& [key, first_pass] : surveys) {
        if (!first_pass.marks.empty()) earliest = std::min(earliest, first_pass.marks.front().time);
    }
    for (auto& [key, first_pass] : surveys) first_pass.ensure_mark(earliest);
}

}  // namespace

TimelineSummary write_timeline(const tracefile::Trace& trace, const analysis::Walk& walk, analysis::Selection selection,
                               size_t depth, Output& out) {
    const std::vector<std::string> roots = std::exchange(selection.functions, {});
    const analysis::BinaryFilter draws_binary = std::exchange(selection.binary, {});
    analysis::FunctionTable functions;
    analysis::PerThread<TimelineFirstPass> surveys;
    uint64_t latest_time = 0;
    analysis::StackTracker surveyor(functions, [&](const decode::Context& context) -> analysis::StackListener& {
        return surveys.try_emplace(analysis::thread_key_of(context), trace, latest_time).first->second;
    });
    walk(surveyor);

    constexpr size_t deepest_for_perfetto = 250;  // its importer limits the nesting
    TimelineWriter writer{.out = out, .depth = std::min(depth, deepest_for_perfetto)};
    choose_unit(trace, surveys, writer);
    writer.roots = roots.empty() ? std::vector(functions.size(), true) : functions.find(roots);
    for (uint32_t id = 0; id < functions.size(); ++id) {
        const analysis::Function& function = functions[id];
        const bool drawn = !draws_binary || draws_binary(function.binary);
        writer.labels.push_back(drawn ? fmt::format(R"(,"cat":{},"name":{})", json_string(file_name(function.binary)),
                                                    json_string(analysis::brief_name(function.name)))
                                      : "");
    }

    out.print(R"({{"otherData":{{"emulated":{}}},"traceEvents":[)", trace.origin.emulated);
    analysis::PerThread<Track> tracks;
    analysis::StackTracker painter(functions, [&](const decode::Context& context) -> analysis::StackListener& {
        const analysis::ThreadKey key = analysis::thread_key_of(context);
        return tracks.try_emplace(key, writer, surveys.at(key), declare_track(trace, context, writer)).first->second;
    });
    analysis::walk_selected(trace, walk, selection, painter);
    painter.finish();
    for (auto& [key, track] : tracks) track.finish();
    if (writer.summary.slices == 0) fail("the options select none of the calls in the trace");
    out.write("\n]}\n");
    return writer.summary;
}

}  // namespace cstrace::report
