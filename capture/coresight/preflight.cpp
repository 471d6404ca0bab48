#include "capture/coresight/preflight.h"

#include <sys/syscall.h>

#include <algorithm>
#include <future>

#include "base/text.h"
#include "capture/coresight/fragments.h"
#include "capture/process/scheduling.h"
#include "tracefile/perf/format.h"

namespace cstrace::capture {
namespace {

using topology::cpus_text;
using topology::CpuSet;

constexpr uint8_t ignore_packet = 0x70;  // with which the TRBE driver pads

struct TrialResult {
    CpuSet failed;
    uint64_t bytes = 0;
    bool named_thread = false;  // the trace gave our thread ID as a context ID
    topology::IdScheme ids = topology::IdScheme::fixed;
};

TrialResult trace_this_thread(EventSpec spec) {
    spec.trace_size = 4 * static_cast<size_t>(::getpagesize());
    spec.overwrite = false;
    spec.attr.aux_watermark = 0;
    spec.filter.clear();
    EventSet events({std::move(spec)}, {EventTarget::Kind::this_thread}, ::getpagesize());
    for (const KernelEvent* event : events.events(0)) {
        if (!set_affinity(0, {event->cpu()})) continue;  // outside our cpuset
        event->enable();
        for (int i = 0; i < 10; ++i) ::syscall(SYS_getppid);
        event->disable();
    }
    TrialResult result;
    for (const auto& entry : events.collect()) {
        uint64_t bytes = 0;
        bool truncated = false;
        for_each_record(entry.second.records, [&](const perf_event_header& header, Bytes body) {
            if (header.type == PERF_RECORD_AUX) {
                const auto aux = load<AuxRecord>(body.data());
                const std::vector<uint8_t> trace = entry.second.ring.copy_trace(aux.offset, aux.offset + aux.size);
                const bool is_raw = aux.has(tracefile::perf::aux_flag_raw);
                result.named_thread |= names_thread(is_raw ? trace : read_frames(trace).data, ::gettid());
                bytes += trace.size() - (is_raw ? std::ranges::count(trace, ignore_packet) : 0);
                truncated |= aux.has(PERF_AUX_FLAG_TRUNCATED);
            } else if (header.type == tracefile::perf::record::hardware_id) {
                const bool names_sink = load<tracefile::perf::HardwareId>(body.data()).sink_hash() != 0;
                result.ids = names_sink ? topology::IdScheme::per_sink : topology::IdScheme::global;
            }
        });
        if (truncated && bytes == 0) result.failed.insert(entry.first);
        result.bytes += bytes;
    }
    return result;
}

// On a thread of its own: an ETR keeps a buffer for each opening thread, and the recording would get this small one.
TrialResult run_trial(const EventSpec& spec) { return std::async(std::launch::async, trace_this_thread, spec).get(); }

EventSpec on_first_cpu(EventSpec spec) {
    const CpuSet allowed = affinity_of(0);
    const auto usable = std::ranges::find_first_of(spec.cpus, allowed);
    spec.cpus = {usable != spec.cpus.end() ? *usable : *spec.cpus.begin()};
    return spec;
}

// Where sysfs shows no links, asks the kernel which sinks each CPU reaches.
void probe_paths(Host& host) {
    for (auto& entry : host.topology.cpus) {
        if (!entry.second.online) continue;
        std::erase_if(entry.second.sinks, [&](size_t sink) {
            try {
                run_trial(bare_trace_event(host, {{entry.first, {sink}}}));
                return false;
            } catch (const Refusal& refusal) {
                if (refusal.call != Refusal::Call::map_trace || refusal.code != ENOMEM) throw;
                return true;
            }
        });
    }
}

// Before Linux 5.12, sysfs does not tell whether the kernel runs at EL2. If it does, the driver traces CONTEXTIDR_EL1,
// which such a kernel never writes.
bool trace_lacks_thread_ids(const TraceSetup& setup, const Host& host) {
    const tracefile::TraceUnit& unit = setup.units.front();
    if (!is_etmv4_family(unit.protocol) || (unit.registers.config & etm::config::context_id) == 0) return false;
    if (host.topology.pmu && host.topology.pmu->kernel_el()) return false;
    const TrialResult trial = run_trial(on_first_cpu(setup.trace));
    return trial.bytes > 0 && !trial.named_thread;
}

void check_tracing_starts(const TraceSetup& setup, const Host& host) {
    const CpuSet failed = run_trial(setup.trace).failed;
    if (!failed.empty()) {
        EventSpec bare = bare_trace_event(host, setup.plan.traced);
        bare.cpus = failed;
        const std::vector<std::string> tracers = other_tracers();
        if (setup.trace.attr.config != 0 && tracers.empty() && run_trial(bare).failed.empty()) {
            fail(
                "{} can trace, but not as {}\nTimestamps need a free counter in the trace unit: try without "
                "--timestamps.",
                cpus_text(failed), setup.trace.name);
        }
        throw Error(explain_failed_start(failed, host, tracers));
    }
    if (!setup.needs.kernel) return;
    EventSpec kernel_only = on_first_cpu(setup.trace);
    kernel_only.attr.exclude_user = 1;
    constexpr uint64_t synchronisation_alone = 96;
    const bool could_run = affinity_of(0).contains(*kernel_only.cpus.begin());
    if (could_run && run_trial(kernel_only).bytes <= synchronisation_alone)
        throw Error(explain_empty_kernel_trace(host));
}

}  // namespace

TraceSetup make_tried_setup(const Target& target, const Tracing& tracing, Host& host, const KernelText* kernel) {
    TraceSetup setup;
    setup.needs = needs_of(tracing.scope);
    try {
        if (host.topology.links == topology::LinkEvidence::none) probe_paths(host);
        topology::IdScheme ids = topology::IdScheme::per_sink;
        setup = make_trace_setup(target, tracing, host, ids, kernel);
        if (*setup.trace.cpus.rbegin() >= first_cpu_without_fixed_id) ids = run_trial(on_first_cpu(setup.trace)).ids;
        host.trace_lacks_thread_ids = trace_lacks_thread_ids(setup, host);
        if (ids != topology::IdScheme::per_sink || host.trace_lacks_thread_ids) {
            setup = make_trace_setup(target, tracing, host, ids, kernel);
        }
        check_tracing_starts(setup, host);
        return setup;
    } catch (const Refusal& refusal) {
        throw Error(explain_trace_refusal(refusal, setup, host));
    }
}

std::string explain_failed_start(const CpuSet& cpus, const Host& host, const std::vector<std::string>& tracers) {
    const std::string start = fmt::format("tracing does not start on {}: ", cpus_text(cpus));
    if (const Check busy = check_sinks_free(host, tracers); busy.verdict != Verdict::ok) return start + busy.message();
    CpuSet others = host.topology.online();
    std::erase_if(others, [&](int cpu) { return cpus.contains(cpu) || !host.topology.obstacle(cpu).empty(); });
    return fmt::format(
        "{}an external debugger has claimed the trace hardware{}\nDisconnect the debugger{}.", start,
        host.may_monitor && !host.pid_namespace ? "" : ", or a recorder that is hidden from this user holds the sink",
        others.empty() ? "" : fmt::format(", or use -C {}", topology::cpu_list(others)));
}

std::string explain_empty_kernel_trace(const Host& host) {
    // Kernels that name their sinks are later than the fix.
    if (host.topology.pmu && !host.topology.pmu->names_sinks) {
        return "kernel trace comes back empty: this kernel runs at EL2 (VHE), and before Linux 4.20 the driver traces "
               "only EL1\nUse a kernel with commit b860801e3237, or one built without CONFIG_ARM64_VHE.";
    }
    return "kernel trace comes back empty: the firmware or a hypervisor forbids trace at the kernel's exception level\n"
           "Record without --kernel, or allow it in the firmware.";
}

std::string explain_trace_refusal(const Refusal& refusal, const TraceSetup& setup, const Host& host) {
    if (refusal.call == Refusal::Call::open && refusal.code == EBUSY) {
        const std::vector<std::string> tracers = other_tracers();
        return fmt::format(
            "{} is already tracing, and the kernel allows no second recording beside it\n"
            "Wait for that one, or end it.",
            tracers.empty() ? "another program" : join(tracers, ", "));
    }
    if (refusal.call == Refusal::Call::map_trace && refusal.code == ENOMEM && setup.plan.traced.contains(refusal.cpu)) {
        try {
            run_trial(bare_trace_event(host, {*setup.plan.traced.find(refusal.cpu)}));
        } catch (const Refusal&) {
            return fmt::format(
                "the kernel finds no path or no free trace ID from CPU {} to {}\n"
                "Choose other CPUs with -C, or another --sink; `cstrace topology` shows them.",
                refusal.cpu, host.topology.devices[setup.plan.traced.at(refusal.cpu).sink].name);
        }
        return fmt::format("there is not enough memory for a trace buffer of {} on each of {}\nUse a smaller --buffer.",
                           size_text(setup.trace.trace_size), counted(setup.trace.cpus.size(), "CPU"));
    }
    return explain_refusal(refusal, host, setup.needs);
}

}  // namespace cstrace::capture
