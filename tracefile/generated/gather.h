// Gathers the code that came with a perf.data, or lies beside it, into the trace.
#pragma once

#include "tracefile/code_sources.h"
#include "tracefile/perf/recorder_note.h"
#include "tracefile/perf/records.h"

namespace cstrace::tracefile {

// Puts generated code in its place in `records.side_band`, so this must run before fragments are made.
void gather_code(const PerfFile& file, const RecorderNote& note, const CodeSources& sources, OrderedRecords& records,
                 Trace& trace);

}  // namespace cstrace::tracefile
