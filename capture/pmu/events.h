// The events that can be counted or sampled, by name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/perf/event_set.h"
#include "topology/sysfs.h"

namespace cstrace::capture {

struct PmuEvent {
    std::string name;
    uint32_t type = PERF_TYPE_RAW;
    uint64_t config = 0;
    topology::CpuSet cpus;           // those that have it, where clusters may differ; empty for all
    std::optional<uint64_t> period;  // events between samples, if the user chose

    bool is_hardware() const { return type != PERF_TYPE_SOFTWARE; }
    bool is_cycles() const { return type == PERF_TYPE_HARDWARE && config == PERF_COUNT_HW_CPU_CYCLES; }
    bool counts_nanoseconds() const { return !is_hardware() && config <= PERF_COUNT_SW_TASK_CLOCK; }
    bool happens_in_kernel() const {
        return !is_hardware() && (config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS);
    }
    // For user code only, and not for sampling.
    perf_event_attr attr() const;
};

// The sysfs folders of the CPUs' own PMUs: one for each kind of core.
std::vector<topology::Path> core_pmus(const std::string& sysfs);

// The kernel's generic events, then those that the PMUs list. Some may not open on this machine.
std::vector<PmuEvent> known_events(const std::string& sysfs);

// "NAME[:PERIOD]", where NAME is one of `known` in any letter case, or a number: "r17" (hexadecimal), "0x17" or "23".
PmuEvent parse_event(std::string_view text, const std::vector<PmuEvent>& known);

// Why the kernel refuses this event to this thread on `cpu`; nothing if it does not.
std::optional<Refusal> refusal_of(perf_event_attr attr, int cpu);

}  // namespace cstrace::capture
