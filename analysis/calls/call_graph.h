// Inclusive counts, callers and callees.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/calls/call_tree.h"

namespace cstrace::analysis {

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
        std::vector<Arc> callers;  // heaviest first, as are the callees
        std::vector<Arc> callees;
    };

    CallGraph(const std::vector<ThreadCalls>& threads, const FunctionTable& table);

    const FunctionTable& functions;
    std::vector<Node> nodes;  // by function
    uint64_t instructions = 0;
};

}  // namespace cstrace::analysis
