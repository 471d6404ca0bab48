#pragma once

#include "analysis/path/selection.h"
#include "base/output.h"

namespace cstrace::report {

// Writes each event as one line of JSON.
void write_event_json(const tracefile::Trace& trace, const analysis::SelectedWalk& walk, Output& out);

}  // namespace cstrace::report
