#pragma once

#include "analysis/input/trace_info.h"
#include "base/output.h"

namespace cstrace::report {

void write_info_text(const analysis::TraceInfo& info, Output& out);
void write_info_json(const analysis::TraceInfo& info, Output& out);

}  // namespace cstrace::report
