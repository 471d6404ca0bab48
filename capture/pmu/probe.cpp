#include "capture/pmu/probe.h"

#include <algorithm>
#include <deque>

#include "capture/pmu/events.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

perf_event_attr cycles_for_trial(int cpu) {
    perf_event_attr attr = PmuEvent{.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES}.attr();
    if (refusal_of(attr, cpu)) attr.exclude_kernel = attr.exclude_hv = 0;  // a Cortex-A8 or A9 cannot tell them apart
    return attr;
}

CounterTrial sample_cycles_here(int cpu) {
    constexpr uint64_t period = 100'000;
    constexpr int most_spins = 200;
    perf_event_attr attr = cycles_for_trial(cpu);
    attr.sample_period = period;
    attr.pinned = 1;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    const KernelEvent event(attr, 0, cpu);
    const Ring ring(event, ::getpagesize());
    const auto sampled = [&] { return __atomic_load_n(&ring.page().data_head, __ATOMIC_ACQUIRE) != 0; };
    for (int spins = 0; spins < most_spins && !sampled() && event.read()[0] < 20 * period; ++spins) {
        for (uint64_t i = 0; i < period / 4; ++i) asm volatile("");
    }
    const auto values = event.read();
    if (sampled()) return CounterTrial::works;
    if (values[1] == 0) return CounterTrial::held;
    return values[0] == 0 ? CounterTrial::stuck : CounterTrial::silent;
}

// The kernel refuses a group that could never be on the PMU all at once.
unsigned count_counters(int cpu) {
    constexpr size_t more_than_any_pmu = 64;
    const perf_event_attr attr = cycles_for_trial(cpu);
    std::deque<KernelEvent> group;
    try {
        while (group.size() < more_than_any_pmu) group.emplace_back(attr, 0, cpu, group.empty() ? nullptr : &group[0]);
        return 0;
    } catch (const Refusal&) {
        return group.size();
    }
}

bool describes_pmu(const topology::Path& device_tree) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(device_tree, ignored)) {
        if (entry.path().filename() != "compatible") continue;
        const std::string compatible = topology::text_in(entry.path());
        const bool of_a_core = compatible.find("cci") == std::string::npos &&
                               compatible.find("ddr") == std::string::npos &&
                               compatible.find("dsu") == std::string::npos && compatible.starts_with("arm,");
        const bool disabled = topology::text_in(entry.path().parent_path() / "status").starts_with("disabled");
        if (of_a_core && !disabled && compatible.find("-pmu") != std::string::npos) return true;
    }
    return false;
}

}  // namespace

CounterTrial try_counter(int cpu) {
    const topology::CpuSet before = affinity_of(0);
    if (!set_affinity(0, {cpu})) return CounterTrial::forbidden;
    CounterTrial outcome{};
    try {
        outcome = sample_cycles_here(cpu);
    } catch (const Refusal& refusal) {
        switch (refusal.code) {
        case EACCES:
        case EPERM: outcome = CounterTrial::forbidden; break;
        case EBUSY: outcome = CounterTrial::held; break;
        default:  // some drivers count, but refuse to sample, when they have no interrupt
            outcome = refusal_of(cycles_for_trial(cpu), cpu) ? CounterTrial::refused : CounterTrial::silent;
        }
    }
    set_affinity(0, before);
    return outcome;
}

PmuEvidence examine_pmu(const Host& host) {
    const topology::Path device_tree = host.sysfs + "/firmware/devicetree/base";
    PmuEvidence evidence;
    for (const topology::Path& pmu : core_pmus(host.sysfs)) evidence.pmus.push_back(pmu.filename());
    evidence.is_virtual =
        !host.hypervisor.empty() || topology::text_in("/proc/cpuinfo").find(" hypervisor") != std::string::npos;
    evidence.board = topology::text_in(device_tree / "compatible");
    evidence.has_pmu_node = !evidence.pmus.empty() || describes_pmu(device_tree);
    evidence.most_samples_a_second = most_samples_a_second();
    if (evidence.pmus.empty()) return evidence;

    for (const int cpu : affinity_of(0)) {
        const CounterTrial trial = evidence.trials[cpu] = try_counter(cpu);
        if (evidence.counters == 0 && trial >= CounterTrial::held) evidence.counters = count_counters(cpu);
    }
    evidence.interrupts = topology::text_in("/proc/interrupts");
    evidence.kernel_log = read_kernel_log();
    return evidence;
}

uint64_t most_samples_a_second() {
    return topology::number_in("/proc/sys/kernel/perf_event_max_sample_rate").value_or(UINT64_MAX);
}

}  // namespace cstrace::capture
