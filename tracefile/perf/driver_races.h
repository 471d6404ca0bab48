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

#include <optional>
#include <vector>

#include "tracefile/perf/records.h"
#include "tracefile/perf/sink_map.h"

namespace cstrace::tracefile {

// What the replay found at one step of the records.
struct Finding {
    enum class Race : uint8_t {
        none,
        discarded,  // the first way
        joined,     // the second way
        exposed     // CPUs overlapped, and the records do not tell how they stopped
    };

    Race race = Race::none;
    // For AUX records:
    bool contended = false;      // another CPU may have been on the sink, so the next fragment may be a repeat
    bool single_thread = false;  // only the step's own thread can have run
};

// One finding for each step. Only for events that follow tasks.
std::vector<Finding> find_driver_races(const OrderedRecords& records, const SinkMap& sinks, bool has_switches,
                                       bool filtered);

// For recordings whose rings cannot be put in one order: the sinks on which more than one thread started.
std::vector<size_t> sinks_shared_by_threads(const OrderedRecords& records, const SinkMap& sinks);

}  // namespace cstrace::tracefile
