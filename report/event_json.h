#pragma once

#include "base/output.h"
#include "report/narrowing.h"

namespace cstrace::report {

// Writes each event as one line of JSON.
void write_event_json(const tracefile::Trace& trace, const Walk& walk, const Selection& selection, Output& out);

}  // namespace cstrace::report
