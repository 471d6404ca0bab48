#pragma once

#include <vector>

#include "analysis/calls/tree_builder.h"
#include "base/output.h"

namespace cstrace::report {

// An indented tree for each thread, down to `depth` levels, and with times if the trace has them.
void write_call_trees(const analysis::TimedCalls& calls, const analysis::FunctionTable& functions, size_t depth,
                      Output& out);

// "comm;main;parse 1200", one stack a line, as flame graph tools read it. Threads with one name are added together.
void write_folded(const std::vector<analysis::ThreadCalls>& threads, const analysis::FunctionTable& functions,
                  Output& out);

}  // namespace cstrace::report
