// Inclusive counts, callers and callees.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/calls/call_tree.h"
#include "base/output.h"

namespace cstrace::report {

// An instruction counts once for a function or an arc, however often recursion has put that on the stack.
struct CallGraph {
    struct Arc {
        uint32_t function = 0;  // at the other end
        uint64_t calls = 0;
        uint64_t inclusive = 0;  // in the callee and below, when called by this caller
    };
    struct Node {
        uint64_t inclusive = 0;
        uint64_t self = 0;
        uint64_t calls = 0;
        std::vector<Arc> callers;  // both heaviest first
        std::vector<Arc> callees;
    };

    CallGraph(const std::vector<analysis::ThreadCalls>& threads, const analysis::FunctionTable& table);

    const analysis::FunctionTable& functions;
    std::vector<Node> nodes;  // by function
    uint64_t instructions = 0;
};

// The `top` heaviest functions (0: all), each with as many of its callers and callees.
void write_call_graph(const CallGraph& graph, size_t top, Output& out);

}  // namespace cstrace::report
