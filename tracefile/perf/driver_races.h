// Finds where Linux's CoreSight driver may have lost trace without saying so.
//
// A sink is copied out by the last CPU to stop using it, but the driver looks at the number of users and lowers it in
// two separate steps. With events that follow tasks, on CPUs that share a sink, that goes wrong in two ways:
//
//   1. Two CPUs stop together. Each sees the other, neither copies, and the contents are discarded.
//   2. A CPU starts while another is copying. It joins a stopped sink, so its trace goes nowhere, and an ETR then
//      delivers its old contents again.
//
// Neither sets a flag, but both show in the times of the ITRACE_START, SWITCH, EXIT and AUX records.
#pragma once

#include <cstdint>
#include <vector>

#include "tracefile/perf/records.h"
#include "tracefile/perf/session.h"
#include "tracefile/perf/sink_map.h"

namespace cstrace::tracefile {

enum class DriverRace : uint8_t {
    none,
    discarded,  // the first way
    joined,     // the second way
    possible,   // CPUs overlapped, and the records do not tell how they stopped
};

// Who was using the sink when an AUX record's fragment was copied out of it.
enum class SinkUsers : uint8_t {
    unknown,
    own_thread,  // only the record's own thread can have run since the copy before
    contended,   // another CPU may have been on the sink, so the next fragment may be a repeat of this one
};

// What the times of the records show about the sink, at one record.
struct SinkUse {
    DriverRace race = DriverRace::none;
    SinkUsers users = SinkUsers::unknown;  // for AUX records only
};

// One entry for each of OrderedRecords::trace_records. Only for events that follow tasks.
std::vector<SinkUse> find_driver_races(const OrderedRecords& records, const SinkMap& sinks, const Session& session,
                                       const Origin& origin);

// For recordings whose rings cannot be put in one order: the sinks on which more than one thread started.
std::vector<size_t> sinks_shared_by_threads(const OrderedRecords& records, const SinkMap& sinks);

}  // namespace cstrace::tracefile
