#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cstrace::analysis {

// One instruction of a function, and where execution went from it inside that function.
struct FlowNode {
    struct Successor {
        size_t node = 0;
        uint64_t count = 0;
    };

    uint64_t count = 0;
    bool conditional = false;
    std::vector<Successor> successors;
};

struct Loop {
    size_t head = 0;  // the node at which the loop is entered
    uint64_t entries = 0;
    uint64_t trips = 0;
};

// The loops that went round at least once, by head. Node 0 is the function's entry.
//
// A backward jump need not close a loop, nor is a loop always entered at its top, so these are found by a depth-first
// search of the flow that ran: an edge to a node on the search's own path closes a loop.
std::vector<Loop> find_loops(const std::vector<FlowNode>& nodes);

}  // namespace cstrace::analysis
