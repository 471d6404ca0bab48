// Turns the AUX and AUXTRACE records of a perf.data into fragments and losses.
#pragma once

#include "tracefile/perf/records.h"
#include "tracefile/perf/sink_map.h"

namespace cstrace::tracefile {

// How the events were set up.
struct Session {
    bool snapshot = false;
    bool cpu_wide = false;      // the events are bound to CPUs and not to tasks
    bool has_switches = false;  // every switch of a traced task has a record, with its CPU
};

// `file` holds the AUXTRACE records of `records`.
void add_fragments(const OrderedRecords& records, const SinkMap& sinks, const Session& session, const MappedFile& file,
                   Trace& trace);

}  // namespace cstrace::tracefile
