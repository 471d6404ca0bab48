#pragma once

#include <string_view>

#include "analysis/calls/slowest_calls.h"
#include "base/output.h"
#include "report/text/source_quoter.h"

namespace cstrace::report {

// The slowest calls of `function`, and where the slowest parts from a typical one.
void write_slowest_calls(const analysis::SlowestCalls& calls, std::string_view function, const SourceSearch& sources,
                         Output& out);

}  // namespace cstrace::report
