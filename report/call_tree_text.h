#pragma once

#include <vector>

#include "base/output.h"
#include "report/call_tree.h"

namespace cstrace::report {

// An indented tree for each strand, down to `depth` levels.
void write_call_trees(const std::vector<StrandCalls>& strands, const FunctionTable& functions, size_t depth,
                      Output& out);

// "comm;main;parse 1200", one stack a line, as flame graph tools read it. Threads with one name are added together.
void write_folded(const std::vector<StrandCalls>& strands, const FunctionTable& functions, Output& out);

}  // namespace cstrace::report
