// Inclusive counts, callers and callees.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/calls/function_table.h"
#include "analysis/path/selection.h"
#include "base/flat_map.h"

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

    FunctionTable functions;
    std::vector<Node> nodes;  // by function
    uint64_t instructions = 0;
    std::string too_deep_thread;  // the first whose stack was deeper than the limit, if any
};

// Adds up any number of traces. It keeps no stacks, so its memory follows the code and not the length of the run.
class CallGraphBuilder {
public:
    // Only instructions in binaries that pass `binary` count.
    void add(const tracefile::Trace& trace, const Walk& walk, const BinaryFilter& binary);
    CallGraph finish();

private:
    class ThreadCounter;

    CallGraph graph_;
    FlatMap<WordKey, CallGraph::Arc> arcs_;  // by both ends
};

}  // namespace cstrace::analysis
