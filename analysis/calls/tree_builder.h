// Builds the call tree of each thread, with no more nodes than the report will show.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/calls/call_tree.h"
#include "analysis/path/selection.h"

namespace cstrace::analysis {

struct ThreadCalls {
    std::string name;
    std::string comm;
    CallTree tree;
};

struct TimedCalls {
    std::vector<ThreadCalls> threads;
    Resolution resolution;
};

// The tree of each thread, in order of creation. Only selected instructions count, but their stacks are whole.
// Selected functions become the roots. Nodes below `depth` levels are of use only for their sums.
TimedCalls build_timed_trees(const tracefile::Trace& trace, const Walk& walk, Selection selection, size_t depth,
                             FunctionTable& functions);

// The same to any depth, and with no times.
std::vector<ThreadCalls> build_call_trees(const tracefile::Trace& trace, const Walk& walk, const BinaryFilter& binary,
                                          FunctionTable& functions);

// What to tell the user of a thread whose stack was deeper than the limit.
std::string depth_warning(const std::string& thread);
// The same if any stack was; otherwise empty.
std::string depth_warning(const std::vector<ThreadCalls>& threads);

}  // namespace cstrace::analysis
