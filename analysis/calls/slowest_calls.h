// The slowest calls of a function, and why the slowest was slow.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/calls/call_comparison.h"
#include "analysis/input/trace_input.h"

namespace cstrace::analysis {

struct TimedCall {
    CallSpan span;
    size_t input = 0;     // index into SlowestCalls::inputs
    size_t thread = 0;    // index into SlowestCalls::threads
    uint64_t number = 0;  // among that thread's calls, from 1
    Spent spent;
    bool lacks_start = false;  // so it spent at least that much
    bool lacks_end = false;
    Wait longest_wait;  // other than a pause
    uint32_t waited_in = 0;

    bool is_whole() const { return !lacks_start && !lacks_end; }
};

// Calls are ranked by running time, or else by instructions. A recursive call is part of the outermost.
struct SlowestCalls {
    struct Thread {
        std::string name;
        int32_t tid = -1;
    };

    FunctionTable functions;
    std::vector<std::string> inputs;
    std::vector<Thread> threads;
    Resolution resolution;
    tracefile::GapCounts gaps;
    bool emulated = false;

    uint64_t calls = 0;
    uint64_t partial_calls = 0;
    std::vector<TimedCall> slowest;
    std::vector<TimedCall> longest_off_cpu;  // of those that waited for longer than a typical call runs
    std::optional<TimedCall> typical;        // a whole call within 3% of the median, unless only the slowest is one
    CallComparison comparison;               // of the slowest with that

    std::unique_ptr<TraceInput> open_input;  // which the comparison points into
};

// Keeps `top` calls in each list (0: all). Throws if `function` never ran.
SlowestCalls find_slowest_calls(const std::vector<std::string>& paths, const InputOptions& options,
                                const std::string& function, size_t top);

}  // namespace cstrace::analysis
