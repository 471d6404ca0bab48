// Turns a request into the events to open. It opens none, so it serves --dry-run as well.
#pragma once

#include <string>
#include <vector>

#include "capture/checks.h"
#include "capture/coresight/address_filter.h"
#include "capture/perf/event_set.h"
#include "capture/perf/kernel_text.h"
#include "capture/request.h"
#include "topology/plan.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// How the workload is held still while the sinks are emptied.
enum class PauseMethod : uint8_t {
    none,
    freezer,
    signals,
    preemption,  // for kernel trace; the freezer too, now and then, while the file is written
};

std::string_view name_of(PauseMethod method);

struct TraceSetup {
    topology::Plan plan;
    topology::CpuSet trbe_cpus;
    std::map<int, uint64_t> smb_sizes;  // by CPU, of those whose sink is an UltraSoc SMB
    Needs needs;
    PauseMethod pause = PauseMethod::none;
    AddressFilter filter;
    EventSpec trace;
    EventSpec side_band;
    size_t ring_size = 0;
    uint64_t snapshot_size = 0;  // how much of each CPU's trace the flight recorder keeps
    std::vector<tracefile::TraceUnit> units;
    std::vector<std::string> notes;

    // Whether threads start and stop a shared sink as they are scheduled, which the driver does not do safely.
    bool can_race() const { return !needs.cpu_wide && plan.shares_a_sink(); }
};

// `kernel` is needed only to filter by a kernel function. The result refers to `host`.
TraceSetup make_trace_setup(const Target& target, const Tracing& tracing, const Host& host, topology::IdScheme ids,
                            const KernelText* kernel);

// `config` is TRCCONFIGR, or ETMCR.
tracefile::TraceUnit describe_unit(const Host& host, int cpu, const topology::Assignment& assignment, uint32_t config);

// The cs_etm event for user code on these CPUs, each with its own sink, and with no options.
EventSpec bare_trace_event(const Host& host, const std::map<int, topology::Assignment>& cpus);

// Throws unless --lossless can do without pausing the processes that it traces, where that is all of them.
void check_lossless_scope(const Tracing& tracing, const Host& host);

// What the files in sysfs suggest. Only a trial can tell for sure.
topology::IdScheme likely_id_scheme(const topology::Pmu& pmu);

// The size of a sink other than a TRBE, as far as it can be relied on.
uint64_t capacity_of(const topology::Device& sink, uint64_t buffer_size);

std::string describe_setup(const TraceSetup& setup, const Tracing& tracing, const Host& host);

}  // namespace cstrace::capture
