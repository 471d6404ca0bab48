#pragma once

#include "analysis/calls/call_graph.h"
#include "base/output.h"

namespace cstrace::report {

// The `top` heaviest functions (0: all), each with as many of its callers and callees.
void write_call_graph(const analysis::CallGraph& graph, size_t top, Output& out);

}  // namespace cstrace::report
