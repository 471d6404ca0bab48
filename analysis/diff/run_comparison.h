#pragma once

#include <array>
#include <vector>

#include "analysis/diff/count_differences.h"
#include "analysis/diff/parting.h"
#include "analysis/input/trace_input.h"

namespace cstrace::analysis {

// Two runs of one build, A and B, side by side.
struct RunComparison {
    std::array<decode::Profile, 2> profiles;
    std::vector<ThreadPair> threads;
    std::vector<Parting> partings;  // these point into `threads`
    std::vector<FunctionInBoth> count_differences;
    tracefile::GapCounts gaps;  // of both runs, but for missing code of binaries that are not chosen

    bool same() const { return partings.empty(); }
};

// Compares the binaries that A's options choose. Throws if the runs are of different builds of one of those.
RunComparison compare_runs(TraceInput& a, TraceInput& b);

}  // namespace cstrace::analysis
