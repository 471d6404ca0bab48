// Finds out whether the PMU works, by reading about it and by trying it for a moment.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/host.h"

namespace cstrace::capture {

// How far an attempt to sample cycles got.
enum class CounterTrial : uint8_t {
    forbidden,  // not for this user
    refused,    // the kernel has no such event
    held,       // another user has every counter
    stuck,      // it has a counter, which stays at 0
    silent,     // the counter overflows, and no sample comes
    works,
};

struct PmuEvidence {
    std::vector<std::string> pmus;  // as sysfs names them
    bool is_virtual = false;
    std::string board;  // the device tree's `compatible` strings; empty without a device tree
    bool has_pmu_node = false;
    std::map<int, CounterTrial> trials;  // by CPU
    unsigned counters = 0;               // how many can count cycles at once
    std::string interrupts;              // /proc/interrupts
    std::string kernel_log;              // empty unless this user may read it
    uint64_t most_samples_a_second = 0;
};

// Moves this thread to `cpu` for a millisecond or so.
CounterTrial try_counter(int cpu);

PmuEvidence examine_pmu(const Host& host);

// kernel.perf_event_max_sample_rate, which the kernel lowers by itself when its interrupts are slow.
uint64_t most_samples_a_second();

}  // namespace cstrace::capture
