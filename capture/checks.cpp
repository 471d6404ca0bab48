#include "capture/checks.h"

#include <algorithm>

#include "base/text.h"
#include "capture/process/privilege.h"

namespace cstrace::capture {
namespace {

using topology::cpus_text;
using topology::CpuSet;

constexpr std::string_view memory_fix = "Use a smaller --buffer, or raise `ulimit -l` or kernel.perf_event_mlock_kb.";

template <typename Predicate>
CpuSet online_where(const Host& host, Predicate holds) {
    CpuSet cpus;
    for (const auto& [number, cpu] : host.topology.cpus) {
        if (cpu.online && holds(cpu)) cpus.insert(number);
    }
    return cpus;
}

CpuSet with_trace_units(const Host& host) {
    return online_where(host, [](const topology::Cpu& cpu) { return cpu.source.has_value(); });
}

Check check_drivers(const Host& host) {
    const std::vector<topology::UnboundDevice>& unbound = host.topology.unbound;
    if (unbound.empty()) {
        return {"driver", Verdict::ok,
                fmt::format("{} bound", counted(host.topology.devices.size(), "CoreSight device"))};
    }
    return {"driver", with_trace_units(host).empty() ? Verdict::failure : Verdict::warning,
            fmt::format("the firmware describes {} that no driver has taken, such as {}",
                        counted(unbound.size(), "CoreSight device"), unbound.front().name),
            fmt::format("First {}. If that does not help, see `dmesg | grep -iE 'coresight|trbe'`.",
                        host.topology.how_to_bind())};
}

Check check_described(const Host& host) {
    const CpuSet without = online_where(host, [](const topology::Cpu& cpu) { return !cpu.source; });
    if (without.empty()) return {"firmware", Verdict::ok, "trace units on " + cpus_text(with_trace_units(host))};
    return {"firmware", Verdict::warning, "no trace unit on " + cpus_text(without),
            "Describe them in the device tree or ACPI tables. Until then, workloads are kept off those CPUs."};
}

Check check_unlocked(const Host& host) {
    const CpuSet locked =
        online_where(host, [](const topology::Cpu& cpu) { return cpu.registers.locked_by_firmware(); });
    if (locked.empty()) return {"authentication", Verdict::ok, "the firmware allows trace"};
    return {"authentication", locked == with_trace_units(host) ? Verdict::failure : Verdict::warning,
            fmt::format("the firmware forbids trace on {} (TRCAUTHSTATUS)", cpus_text(locked)),
            "Enable non-invasive debug (NIDEN) in the firmware. On production phones a fuse often rules that out."};
}

Check check_paths(const Host& host) {
    const CpuSet cut_off = online_where(host, [](const topology::Cpu& cpu) { return cpu.source && cpu.sinks.empty(); });
    if (cut_off.empty()) {
        const bool known = host.topology.links != topology::LinkEvidence::none;
        return {"path", Verdict::ok,
                known ? "every trace unit reaches a sink" : "there is a sink for every trace unit to try"};
    }
    return {"path", cut_off == with_trace_units(host) ? Verdict::failure : Verdict::warning,
            "no path to a sink from " + cpus_text(cut_off),
            fmt::format("On CPU {}, {}.", *cut_off.begin(), host.topology.obstacle(*cut_off.begin()))};
}

Check check_exception_level(const Host& host) {
    const std::optional<int> level = host.topology.pmu ? host.topology.pmu->kernel_el() : std::nullopt;
    if (host.trace_lacks_thread_ids) {
        return {"vhe", Verdict::warning, "the kernel runs at EL2 (VHE), and is too old to trace thread IDs there",
                "Use Linux 5.12 or later, or a kernel built without CONFIG_ARM64_VHE, or trace one thread at a time."};
    }
    if (!level) {
        return {"vhe", Verdict::warning, "this kernel does not tell whether it runs at EL2 (VHE)",
                "If it does, trace has no thread IDs before Linux 5.12, and no kernel code before 4.20."};
    }
    const CpuSet nameless = online_where(host, [&](const topology::Cpu& cpu) {
        return cpu.source &&
               !(level == 2 ? cpu.registers.traces_contextidr_el2() : cpu.registers.traces_contextidr_el1());
    });
    const std::string finding = level == 2 ? "the kernel runs at EL2 (VHE)" : "the kernel runs at EL1";
    if (nameless.empty()) return {"vhe", Verdict::ok, finding + ", and trace carries thread IDs"};
    return {"vhe", Verdict::warning,
            fmt::format("{}, and {} cannot trace its thread IDs", finding, cpus_text(nameless)),
            level == 2 ? "Boot with kvm-arm.mode=nvhe, or trace one thread at a time." : "Trace one thread at a time."};
}

Check check_paranoid_level(const Host& host) {
    Check check = check_permission(host, {});
    if (check.verdict == Verdict::ok && !host.allows(0)) {
        check.verdict = Verdict::warning;
        check.finding += host.allows(1) ? ", which rules out -a" : ", which rules out -a and --kernel";
        check.fix =
            fmt::format("For those, and for --lossless on several CPUs of one sink, {}.", how_to_gain("PERFMON"));
    }
    return check;
}

Check check_locked_memory(const Host& host) {
    if (!host.lockable_bytes) return {"locked-memory", Verdict::ok, "no limit on buffers"};
    const uint64_t each = *host.lockable_bytes / host.topology.online().size();
    const std::string finding = fmt::format("buffers may take {} for each CPU", size_text(each));
    if (each > (1U << 20) + (256U << 10)) return {"locked-memory", Verdict::ok, finding};
    return {"locked-memory", Verdict::warning, finding + ", so trace is lost sooner",
            fmt::format("Raise `ulimit -l` or kernel.perf_event_mlock_kb, or {}.", how_to_gain("IPC_LOCK"))};
}

Check check_container(const Host& host) {
    if (host.pid_namespace) {
        return {"container", Verdict::warning, "in a PID namespace, where the kernel leaves thread IDs out of trace",
                "Record from the host, or start the container with --pid=host."};
    }
    return {"container", Verdict::ok,
            host.container ? "in a container that shares the host's PIDs" : "not in a PID namespace"};
}

Check check_bare_metal(const Host& host) {
    if (host.hypervisor.empty()) return {"virtual-machine", Verdict::ok, "no sign of a hypervisor"};
    return {"virtual-machine", Verdict::ok, host.hypervisor + ", but with trace hardware"};
}

}  // namespace

bool none_failed(const std::vector<Check>& checks) {
    return std::ranges::count(checks, Verdict::failure, &Check::verdict) == 0;
}

std::optional<Check> check_for_trace_units(const Host& host) {
    const topology::Topology& topology = host.topology;
    if (topology.pmu && !with_trace_units(host).empty()) return std::nullopt;
    if (!topology.unbound.empty()) return check_drivers(host);
    if (!topology.has_bus && host.is_live() && !host.is_arm()) {
        return Check{
            "architecture", Verdict::failure,
            fmt::format("this {} machine has no CoreSight, which is part of Arm processors", host.architecture),
            "`cstrace record --emulate` traces an AArch64 program under QEMU."};
    }
    if (!host.hypervisor.empty()) {
        return Check{"virtual-machine", Verdict::failure,
                     fmt::format("this is a virtual machine ({}), and guests get no CoreSight", host.hypervisor),
                     "Record on the host or a bare-metal instance, or use `cstrace record --emulate`."};
    }
    if (!topology.has_bus) {
        return Check{"driver", Verdict::failure, "the CoreSight driver is not loaded",
                     "Run `modprobe -a coresight-etm4x coresight-tmc coresight-funnel coresight-replicator`, or build "
                     "a kernel with CONFIG_CORESIGHT. Or use `cstrace record --emulate`."};
    }
    return Check{
        "firmware", Verdict::failure, "the CoreSight driver is loaded, but the firmware describes no trace unit",
        fmt::format("Enable CoreSight in the firmware's settings or add it to the device tree{}. Or use `cstrace "
                    "record --emulate`.",
                    topology.modules.contains("coresight-etm4x") ? "" : ", then run `modprobe coresight-etm4x`")};
}

Check check_sinks_free(const Host& host, const std::vector<std::string>& tracers) {
    std::vector<std::string> sources;
    std::vector<std::string> sinks;
    for (const topology::Device& device : host.topology.devices) {
        if (device.in_sysfs_session) (device.role == topology::Role::source ? sources : sinks).push_back(device.name);
    }
    if (!sources.empty()) {
        return {"sink-busy", Verdict::failure,
                fmt::format("a sysfs session is tracing {} into {}", join(sources, ", "),
                            sinks.empty() ? "a sink" : join(sinks, ", ")),
                fmt::format("End it: `echo 0 > {}/bus/coresight/devices/{}/enable_source`{}.", host.sysfs,
                            sources.front(), sources.size() > 1 ? ", and likewise for the others" : "")};
    }
    if (!tracers.empty()) {
        return {"sink-busy", Verdict::warning, fmt::format("{} is already tracing", join(tracers, ", ")),
                "A sink serves one recorder at a time: wait for that one, or end it."};
    }
    return {"sink-busy", Verdict::ok, "no other tracer in sight"};
}

Needs needs_of(const Scope& scope) { return {scope.kernel, scope.is_machine(), scope.pid()}; }

Check check_permission(const Host& host, const Needs& needs) {
    if (!host.paranoid) {
        return {"permission", Verdict::failure, "this kernel has no perf events", "Build it with CONFIG_PERF_EVENTS."};
    }
    const int needed = needs.cpu_wide ? 0 : needs.kernel ? 1 : 2;
    const std::string level = fmt::format("kernel.perf_event_paranoid is {}", *host.paranoid);
    if (host.allows(needed)) return {"permission", Verdict::ok, host.may_monitor ? "privileged" : level};
    const char* what = needs.cpu_wide ? "recording every process" : needs.kernel ? "--kernel" : "recording";
    return {"permission", Verdict::failure, fmt::format("{}, and {} needs {} or less", level, what, needed),
            fmt::format("Run `{}sysctl kernel.perf_event_paranoid={}`, or {}.{}", is_root() ? "" : "sudo ", needed,
                        how_to_gain(host.paranoid > 2 ? "SYS_ADMIN" : "PERFMON"),
                        host.paranoid > 2 ? " At this level, CAP_PERFMON is not enough." : "")};
}

std::vector<Check> run_checks(const Host& host, const std::vector<std::string>& tracers) {
    if (const std::optional<Check> absent = check_for_trace_units(host)) {
        return {*absent, check_paranoid_level(host), check_locked_memory(host)};
    }
    return {check_drivers(host),        check_described(host),           check_unlocked(host),
            check_paths(host),          check_sinks_free(host, tracers), check_paranoid_level(host),
            check_locked_memory(host),  check_container(host),           check_bare_metal(host),
            check_exception_level(host)};
}

std::string explain_refusal(const Refusal& refusal, const Host& host, const Needs& needs) {
    using Call = Refusal::Call;
    const bool mapping = refusal.call == Call::map_records || refusal.call == Call::map_trace;
    if (mapping && refusal.code == EPERM) {
        return fmt::format(
            "the buffers exceed the limit on locked memory, which is {} for all of this user's recordings\n{}",
            size_text(host.lockable_bytes.value_or(0)), memory_fix);
    }
    if (mapping && refusal.code == ENOMEM) return "there is not enough memory for the buffers\nUse a smaller --buffer.";
    if (refusal.call != Call::open) return refusal.what();
    switch (refusal.code) {
    case EACCES:
    case EPERM:
        if (const Check check = check_permission(host, needs); check.verdict != Verdict::ok) return check.message();
        if (needs.pid && !host.may_monitor && refusal.code == EACCES) {
            return fmt::format("process {} is another user's, or does not allow tracing\nTo trace it, {}.", *needs.pid,
                               how_to_gain("PERFMON"));
        }
        if (host.seccomp) {
            return "a seccomp filter forbids perf_event_open\nStart the container with --cap-add PERFMON, or record "
                   "from the host.";
        }
        return "a security module such as SELinux forbids perf_event_open\nIts log names the rule.";
    case EMFILE: return "there are more threads times CPUs than files may be open\nRaise `ulimit -Hn`, or use -C.";
    case ENODEV: return fmt::format("CPU {} has gone offline\nTry again.", refusal.cpu);
    case ENOSYS: return "this kernel has no perf events\nBuild it with CONFIG_PERF_EVENTS.";
    default: return refusal.what();
    }
}

}  // namespace cstrace::capture
