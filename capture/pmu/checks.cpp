#include "capture/pmu/checks.h"

#include <algorithm>

#include "base/text.h"

namespace cstrace::capture {
namespace {

constexpr uint64_t enough_samples = 100;
const std::string timer_instead = "`cstrace record -e cpu-clock` samples on a timer instead.";

topology::CpuSet cpus_where(const PmuEvidence& evidence, CounterTrial outcome) {
    topology::CpuSet cpus;
    for (const auto& [cpu, trial] : evidence.trials) {
        if (trial == outcome) cpus.insert(cpu);
    }
    return cpus;
}

Check check_pmu_present(const PmuEvidence& evidence) {
    const auto absent = [](const std::string& finding, const std::string& fix) {
        return Check{"pmu", Verdict::warning, finding, fix + " " + timer_instead};
    };
    if (evidence.pmus.empty() && evidence.is_virtual) {
        return absent("this virtual machine is given no PMU",
                      "Pass one through (in QEMU, -cpu host,pmu=on), or choose an instance type that has one.");
    }
    if (evidence.pmus.empty() && !evidence.board.empty() && !evidence.has_pmu_node) {
        return absent("the device tree has no PMU node",
                      "Add one with its interrupts, such as `pmu { compatible = \"arm,armv8-pmuv3\"; interrupts = "
                      "<GIC_PPI 7 IRQ_TYPE_LEVEL_HIGH>; };`.");
    }
    if (evidence.pmus.empty()) {
        return absent("no driver has taken the PMU",
                      "See `dmesg | grep -i pmu`; on Arm the kernel needs CONFIG_HW_PERF_EVENTS.");
    }
    if (const auto cpus = cpus_where(evidence, CounterTrial::refused); !cpus.empty()) {
        return absent("no PMU serves " + topology::cpus_text(cpus),
                      "Each kind of core needs a PMU node of its own, whose interrupt-affinity names its CPUs.");
    }
    return {"pmu", Verdict::ok, join(evidence.pmus, ", ")};
}

// Arm's driver counts the cycle counter among the others, so a Cortex-A53, whose manual says six, reports seven.
std::string counters_text(const PmuEvidence& evidence) {
    std::string all = counted(evidence.counters, "counter");
    if (!evidence.pmus.front().starts_with("arm")) return all;
    return fmt::format("{} ({} for any event, and the cycle counter)", all, evidence.counters - 1);
}

Check check_pmu_counters(const PmuEvidence& evidence) {
    if (const auto cpus = cpus_where(evidence, CounterTrial::held); !cpus.empty()) {
        return {"pmu-counters", Verdict::warning, "another user holds every counter of " + topology::cpus_text(cpus),
                "End the other profiler (`pgrep -a 'perf|oprof|gator'`), and free the watchdog's counter with `sysctl "
                "kernel.nmi_watchdog=0`."};
    }
    if (const auto cpus = cpus_where(evidence, CounterTrial::stuck); !cpus.empty()) {
        return {"pmu-counters", Verdict::warning,
                fmt::format("the counters of {} stay at 0", topology::cpus_text(cpus)),
                "The firmware must allow non-invasive debug (NIDEN) and power the debug domain. " + timer_instead};
    }
    if (evidence.counters == 0) return {"pmu-counters", Verdict::ok, "the PMU counts"};
    return {"pmu-counters", Verdict::ok, counters_text(evidence) + "; more events than that take turns"};
}

// Lines of /proc/interrupts are as in " 23:   0   0   GICv3  23 Level   arm-pmu".
std::optional<std::string> disabled_pmu_interrupt(const PmuEvidence& evidence) {
    for (const std::string& line : split(evidence.interrupts, '\n')) {
        const std::string number = line.substr(0, line.find(':'));
        const bool given_up =
            evidence.kernel_log.find(fmt::format("irq {}: nobody cared", number)) != std::string::npos;
        if (given_up && line.find("arm-pmu") != std::string::npos) return number;
    }
    return std::nullopt;
}

std::string interrupt_fix(const PmuEvidence& evidence) {
    const auto board_is = [&](std::string_view name) { return evidence.board.find(name) != std::string::npos; };
    if (board_is("ti,omap4")) {
        return "On OMAP4 the overflow reaches the GIC only through a CTI, which the kernel must be patched to "
               "program. " +
               timer_instead;
    }
    if (board_is("fsl,imx6")) {
        return "On i.MX6 all cores share one PMU interrupt, which only one of them takes: boot with maxcpus=1. " +
               timer_instead;
    }
    return "Check the interrupts and interrupt-affinity of the PMU node against the chip's manual, and reboot. " +
           timer_instead;
}

Check check_pmu_interrupt(const PmuEvidence& evidence) {
    if (const std::optional<std::string> number = disabled_pmu_interrupt(evidence)) {
        return {"pmu-interrupt", Verdict::warning,
                fmt::format("the kernel disabled the PMU's interrupt, IRQ {}, as unclaimed", *number),
                interrupt_fix(evidence)};
    }
    const topology::CpuSet silent = cpus_where(evidence, CounterTrial::silent);
    if (silent.empty()) return {"pmu-interrupt", Verdict::ok, "overflows interrupt, so events can be sampled"};
    const topology::CpuSet working = cpus_where(evidence, CounterTrial::works);
    return {"pmu-interrupt", Verdict::warning,
            fmt::format("the counters of {} count but never interrupt", topology::cpus_text(silent)),
            (working.empty() ? "" : fmt::format("Record with -C {}. ", topology::cpu_list(working))) +
                interrupt_fix(evidence)};
}

Check check_sampling_rate(const PmuEvidence& evidence) {
    const uint64_t rate = std::clamp<uint64_t>(evidence.most_samples_a_second, 1, default_samples_a_second);
    const std::string finding = fmt::format("at {} samples a second, a workload under {} ms is too short to sample",
                                            with_commas(rate), enough_samples * 1000 / rate);
    if (rate == default_samples_a_second) return {"sampling-rate", Verdict::ok, finding};
    return {"sampling-rate", Verdict::warning, finding,
            "Raise kernel.perf_event_max_sample_rate, which the kernel lowers when its interrupts are slow."};
}

}  // namespace

std::vector<Check> diagnose_pmu(const PmuEvidence& evidence) {
    std::vector<Check> checks{check_pmu_present(evidence)};
    const auto reached = [&](CounterTrial stage) {
        return std::ranges::any_of(evidence.trials, [&](const auto& trial) { return trial.second >= stage; });
    };
    if (reached(CounterTrial::held)) checks.push_back(check_pmu_counters(evidence));
    if (reached(CounterTrial::silent)) checks.push_back(check_pmu_interrupt(evidence));
    checks.push_back(check_sampling_rate(evidence));
    return checks;
}

std::optional<Check> pmu_problem(const PmuEvidence& evidence) {
    for (const Check& check : diagnose_pmu(evidence)) {
        if (check.verdict != Verdict::ok && check.name.starts_with("pmu")) return check;
    }
    return std::nullopt;
}

std::string explain_multiplexing(size_t events, const PmuEvidence& evidence) {
    if (evidence.counters != 0 && events >= evidence.counters) {
        return fmt::format("{} took turns on {}; ask for fewer at a time", counted(events, "event"),
                           counters_text(evidence));
    }
    return "events took turns with another user's on the PMU; end the other profiler, or run `sysctl "
           "kernel.nmi_watchdog=0`";
}

std::optional<std::string> explain_few_samples(const PmuEvent& event, uint64_t count, uint64_t samples) {
    // Most events are sampled at first each time that they happen, and then the samples miss little.
    if (samples >= enough_samples || (samples != 0 && samples * 2 >= count)) return std::nullopt;
    if (count == 0) return fmt::format("{} has no samples, since it never happened", event.name);
    const std::string amount = event.counts_nanoseconds() ? fmt::format("the workload ran for only {:.1f} ms",
                                                                        static_cast<double>(count) / 1e6)
                                                          : fmt::format("it happened only {}", counted(count, "time"));
    const bool timed = event.counts_nanoseconds() || event.is_hardware();
    const uint64_t period = std::max<uint64_t>(count / (2 * enough_samples), timed ? 10'000 : 1);
    const bool period_helps = count / period >= 2 * samples + 2;
    return fmt::format("{} has {}, too few to trust: {}. Run it for longer{}", event.name, counted(samples, "sample"),
                       amount, period_helps ? fmt::format(", or use -e {}:{}", event.name, period) : "");
}

}  // namespace cstrace::capture
