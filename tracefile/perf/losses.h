// The losses that belong to a perf.data as a whole, and to no one fragment.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracefile/perf/records.h"
#include "tracefile/perf/session.h"

namespace cstrace::tracefile {

// Periods in which the workload ran and nothing traced it.
std::vector<Gap> find_untraced_time(const OrderedRecords& records, const Session& session, const Origin& origin);

// The settings under which the kernel turns tracing off and on without a record of it.
std::vector<Gap> find_strobing(std::span<const perf_event_attr> events, const perf_event_attr& etm_event);

// In a file that ends early, an AUX record without its bytes, or bytes without their record, are no fault of the
// recorder's. This gives such gaps the cause that they do have.
void blame_the_cut(const std::string& early_end, Trace& trace);

// The command that records a trace of the same workload.
std::string command_for_trace(const Origin& origin, std::span<const SideBand> side_band);

// Whether a stream in pipe mode, which has no stated length, stops before the recording did.
bool pipe_ends_early(const OrderedRecords& records, const Session& session);

// For a recording that holds no trace: the gap, if a race in the driver is the likely cause.
const Gap* race_that_took_all(const OrderedRecords& records, const Trace& trace);

// The likely cause, for a recording that holds no trace.
std::string explain_no_trace(const OrderedRecords& records, const AuxtraceInfo& info, const Trace& trace);

}  // namespace cstrace::tracefile
