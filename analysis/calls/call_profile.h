#pragma once

#include <string>
#include <variant>
#include <vector>

#include "analysis/calls/tree_builder.h"
#include "analysis/input/trace_input.h"

namespace cstrace::analysis {

// The call trees of any number of traces.
struct CallProfile {
    FunctionTable functions;
    std::vector<ThreadCalls> threads;
    tracefile::GapCounts gaps;

    // Walks `input`. Only the instructions of its chosen binaries count.
    void add(TraceInput& input);
};

// Throws if one of `paths` is a stored profile, before any work is spent on the others.
void require_call_stacks(const std::vector<std::string>& paths, const InputOptions& options);

// The call trees of all `paths`, or the first file of samples among them.
std::variant<CallProfile, tracefile::Samples> load_calls_or_samples(const std::vector<std::string>& paths,
                                                                    const InputOptions& options);

}  // namespace cstrace::analysis
