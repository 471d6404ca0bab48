// Turns the AUX and AUXTRACE records of a perf.data into fragments and losses.
#pragma once

#include "tracefile/perf/records.h"
#include "tracefile/perf/session.h"
#include "tracefile/perf/sink_map.h"

namespace cstrace::tracefile {

// `file` holds the AUXTRACE records of `records`.
void add_fragments(const OrderedRecords& records, const SinkMap& sinks, const Session& session, const MappedFile& file,
                   Trace& trace);

}  // namespace cstrace::tracefile
