// The losses that belong to a perf.data as a whole, and to no one fragment.
#pragma once

#include <string>
#include <vector>

#include "tracefile/perf/records.h"
#include "tracefile/perf/session.h"

namespace cstrace::tracefile {

// Periods in which the workload ran and nothing traced it.
std::vector<Gap> find_untraced_time(const OrderedRecords& records, const Session& session, const Origin& origin);

// Whether a stream in pipe mode, which has no stated length, stops before the recording did.
bool pipe_ends_early(const OrderedRecords& records, const Session& session);

// The likely cause, for a recording that holds no trace.
std::string explain_no_trace(const OrderedRecords& records, const AuxtraceInfo& info, const Trace& trace);

}  // namespace cstrace::tracefile
