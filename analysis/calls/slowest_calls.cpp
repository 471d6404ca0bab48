#include "analysis/calls/slowest_calls.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "analysis/calls/group_tracker.h"
#include "analysis/input/input_list.h"
#include "analysis/names.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

using CallRank = std::pair<uint64_t, uint64_t>;

// The highest of any number of calls. Of equal ones, the first.
class TopCalls {
public:
    explicit TopCalls(size_t top) : top_(top == 0 ? SIZE_MAX : top) {}

    void add(CallRank rank, const TimedCall& call) {
        if (calls_.size() == top_ && rank <= calls_.rbegin()->first) return;
        calls_.emplace(rank, call);
        if (calls_.size() > top_) calls_.erase(std::prev(calls_.end()));
    }
    std::vector<TimedCall> list() const {
        std::vector<TimedCall> calls;
        calls.reserve(calls_.size());
        for (const auto& [rank, call] : calls_) calls.push_back(call);
        return calls;
    }

private:
    size_t top_;
    std::multimap<CallRank, TimedCall, std::greater<>> calls_;
};

// Finds a call near the median in bounded memory: it keeps one of all those that agree in their first six bits.
class MedianCall {
public:
    void add(const TimedCall& call) {
        const Spent& spent = call.spent;
        Bucket& bucket = buckets_[{rounded(spent.running), spent.running == 0 ? rounded(spent.instructions) : 0}];
        if (bucket.calls++ == 0 || spent.instructions <= bucket.example.spent.instructions) bucket.example = call;
        ++calls_;
    }
    std::optional<TimedCall> find() const {
        uint64_t below = 0;
        for (const auto& [rank, bucket] : buckets_) {
            below += bucket.calls;
            if (2 * below >= calls_) return bucket.example;
        }
        return std::nullopt;
    }

private:
    struct Bucket {
        uint64_t calls = 0;
        TimedCall example;
    };

    static uint64_t rounded(uint64_t number) {
        const int dropped = std::max(static_cast<int>(std::bit_width(number)), 6) - 6;
        return number >> dropped << dropped;
    }

    std::map<CallRank, Bucket> buckets_;
    uint64_t calls_ = 0;
};

struct CallRanking {
    void add(const TimedCall& call) {
        ++result.calls;
        slowest.add({call.spent.running, call.spent.instructions}, call);
        if (call.spent.off_cpu != 0) off_cpu.add({call.spent.off_cpu, 0}, call);
        if (call.is_whole()) return median.add(call);
        ++result.partial_calls;
    }
    bool wants(uint32_t function) {
        return choice.has(function) && (!binary || binary(result.functions[function].binary));
    }

    SlowestCalls& result;
    FunctionChoice choice;
    BinaryFilter binary;
    TopCalls slowest, off_cpu;
    MedianCall median;
};

// Measures one thread's calls.
class CallMeter final : public TimedStackListener {
public:
    CallMeter(Timing& timing, CallRanking& ranking, const TimedCall& blank)
        : timer(timing, *this), ranking_(ranking), blank_(blank) {}

    void on_enter(uint32_t function, Entry entry, const Spent& now) override {
        stack_lost_ = false;
        if (stack_.empty() && entry != Entry::caller) {
            pass_on_unless_nested();
            fresh_start_ = now;
        }
        stack_.push_back(function);
        if (call_depth_ != 0 || !ranking_.wants(function)) return;
        if (entry == Entry::caller) {
            outermost_.reset();
        } else {
            pass_on_unless_nested();
        }
        call_depth_ = stack_.size();
        entered_ = entry == Entry::caller ? fresh_start_ : now;
        ++blank_.number;
        call_ = blank_;
        call_.lacks_start = entry == Entry::underway || entry == Entry::caller;
    }

    void on_leave(const Spent& now) override {
        if (stack_.size() == call_depth_) {
            call_depth_ = 0;
            call_.spent = now - entered_;
            call_.span.start = entered_.instructions;
            call_.span.end = now.instructions;
            call_.lacks_end = stack_lost_;
            if (call_.lacks_start) {
                outermost_ = call_;
            } else {
                ranking_.add(call_);
            }
        }
        stack_.pop_back();
    }

    void on_stack_lost() override { stack_lost_ = true; }

    void on_wait(const Wait& wait, const Spent& /*before*/) override {
        if (call_depth_ == 0 || wait.is_pause() || wait.length <= call_.longest_wait.length) return;
        call_.longest_wait = wait;
        call_.waited_in = stack_.back();
    }

    void finish() {
        timer.finish();
        pass_on_unless_nested();
    }

    StackTimer timer;

private:
    void pass_on_unless_nested() {
        if (outermost_) ranking_.add(*outermost_);
        outermost_.reset();
    }

    CallRanking& ranking_;
    TimedCall blank_;
    TimedCall call_;
    std::optional<TimedCall> outermost_;  // a call with no start, which may yet return into a recursive one
    std::vector<uint32_t> stack_;
    size_t call_depth_ = 0;  // 0 outside a call
    Spent entered_, fresh_start_;
    bool stack_lost_ = false;
};

void add_resolution(const Resolution& more, SlowestCalls& result) {
    Resolution& all = result.resolution;
    if (result.inputs.size() > 1 && more.unit != all.unit) {
        fail("{} and {} do not measure time in the same unit; profile them apart", result.inputs.front(),
             result.inputs.back());
    }
    all = {more.unit, std::max(all.usual, more.usual), std::max(all.coarsest, more.coarsest),
           all.emulated || more.emulated};
}

Resolution rank_calls(TraceInput& input, CallRanking& ranking) {
    SlowestCalls& result = ranking.result;
    Timing timing(input.trace());
    PerThread<CallMeter> meters;
    GroupTracker tracker(result.functions, [&](const decode::Context& context) -> StackListener& {
        const TimedCall blank{{thread_key_of(context)}, result.inputs.size() - 1, result.threads.size()};
        result.threads.push_back({thread_label(input.trace(), context), context.thread->tid});
        return meters.try_emplace(thread_key_of(context), timing, ranking, blank).first->second.timer;
    });
    input.walk(tracker);
    tracker.finish();
    for (auto& [key, meter] : meters) meter.finish();
    for (const auto& [gap, count] : input.gaps()) result.gaps[gap] += count;
    result.emulated |= input.trace().origin.emulated;
    return timing.resolution();
}

void compare_with_typical(InputOptions options, size_t open, SlowestCalls& result) {
    options.verify = false;
    options.on_note = [](const std::string&) {};
    const auto input_of = [&](const TimedCall& call) -> TraceInput& {
        if (std::exchange(open, call.input) != call.input)
            result.open_input = std::make_unique<TraceInput>(result.inputs[open], options);
        return *result.open_input;
    };
    CallComparer comparer(result.functions);
    if (result.typical) {
        TraceInput& input = input_of(*result.typical);
        comparer.read_typical(input.trace(), input.path(), result.typical->span);
    }
    const TimedCall& slowest = result.slowest.front();
    TraceInput& input = input_of(slowest);
    result.comparison = comparer.compare(input.trace(), input.path(), slowest.span);
    if (!result.typical || slowest.lacks_start) result.comparison.detours.clear();
}

}  // namespace

SlowestCalls find_slowest_calls(const std::vector<std::string>& paths, const InputOptions& options,
                                const std::string& function, size_t top) {
    SlowestCalls result;
    CallRanking ranking{
        result, {result.functions, {function}}, options.binaries.filter(), TopCalls(top), TopCalls(top)};
    UnreadableInputs unreadable;
    std::set<std::string> binaries;
    for (const std::string& path : input_paths(paths)) {
        std::unique_ptr<TraceInput> input;
        Resolution resolution;
        result.inputs.push_back(path);
        const bool was_read = unreadable.try_to_read(path, [&] {
            input = std::make_unique<TraceInput>(path, options);
            resolution = rank_calls(*input, ranking);
        });
        if (!was_read) {
            result.inputs.pop_back();
            continue;
        }
        add_resolution(resolution, result);
        binaries.merge(input->binaries_reached());
        result.open_input = std::move(input);
    }
    result.gaps.merge(unreadable.gaps());
    options.binaries.require_each_in(binaries, result.gaps);
    result.functions.find({function});
    if (result.calls == 0)
        fail("{} ran, but in no chosen binary, or only deeper than {} calls", function, max_call_depth);

    result.slowest = ranking.slowest.list();
    result.typical = ranking.median.find();
    result.longest_off_cpu = ranking.off_cpu.list();
    const uint64_t usual = result.typical ? result.typical->spent.running : 0;
    std::erase_if(result.longest_off_cpu, [usual](const TimedCall& call) { return call.spent.off_cpu <= usual; });
    const TimedCall& slowest = result.slowest.front();
    if (result.typical && result.typical->thread == slowest.thread && result.typical->number == slowest.number)
        result.typical.reset();
    compare_with_typical(options, result.inputs.size() - 1, result);
    return result;
}

}  // namespace cstrace::analysis
