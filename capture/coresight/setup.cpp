#include "capture/coresight/setup.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/files.h"
#include "base/text.h"
#include "capture/durations.h"
#include "capture/perf/side_band.h"
#include "capture/process/pause.h"
#include "capture/process/privilege.h"
#include "capture/process/procfs.h"
#include "capture/process/scheduling.h"
#include "capture/snapshot/watch.h"

namespace cstrace::capture {
namespace {

using topology::cpus_text;
using topology::CpuSet;
using topology::UnitRegisters;

const topology::Pmu& pmu_of(const Host& host) {
    if (!host.topology.pmu) fail("there is no cs_etm in {}/bus/event_source/devices", host.sysfs);
    return *host.topology.pmu;
}

// The bits differ between kernels, and between EL1 and EL2, so they come from format/.
void set_term(perf_event_attr& attr, const topology::Pmu& pmu, const std::string& term, uint64_t value) {
    const auto field = pmu.format.find(term);
    if (field == pmu.format.end() || field->second.word > 2) fail("this kernel's cs_etm has no option {}", term);
    (field->second.word == 0   ? attr.config
     : field->second.word == 1 ? attr.config1
                               : attr.config2) |= value << field->second.low;
}

CpuSet cpus_lacking(const Host& host, const CpuSet& cpus, bool (UnitRegisters::*feature)() const) {
    CpuSet lacking;
    for (const int number : cpus) {
        const topology::Cpu& cpu = host.topology.cpus.at(number);
        if (cpu.source && !(cpu.registers.*feature)()) lacking.insert(number);
    }
    return lacking;
}

// Empty if the trace can say which thread runs.
std::string why_no_thread_ids(const Tracing& tracing, const Host& host) {
    const topology::Pmu& pmu = pmu_of(host);
    if (!pmu.format.contains("contextid")) return "this kernel cannot put thread IDs in trace";
    if (host.trace_lacks_thread_ids)
        return "this kernel runs at EL2 (VHE), where it cannot trace thread IDs before Linux 5.12";
    if (host.pid_namespace || (tracing.scope.pid() && in_pid_namespace(*tracing.scope.pid()))) {
        return "in a PID namespace the kernel leaves thread IDs out of trace";
    }
    const auto feature =
        pmu.kernel_el() == 2 ? &UnitRegisters::traces_contextidr_el2 : &UnitRegisters::traces_contextidr_el1;
    if (cpus_lacking(host, host.topology.online(), feature).empty()) return "";
    return pmu.kernel_el() == 2 ? "these trace units cannot trace the thread IDs of a kernel at EL2 (VHE)"
                                : "these trace units cannot trace thread IDs";
}

// Events that follow tasks race in the driver when CPUs share a sink. Empty if CPU-wide ones can be used instead.
std::string why_sinks_cannot_be_shared(const Tracing& tracing, const Host& host, PauseMethod pause) {
    if (!tracing.filters.empty()) return "with --filter";
    if (!why_no_thread_ids(tracing, host).empty()) return "without thread IDs";
    if (!host.allows(0) || !ScopedRealTime().is_real_time())
        return "without the privilege for CPU-wide, real-time recording";
    return pause != PauseMethod::signals ? "" : "without a writable cgroup v2 hierarchy";
}

PauseMethod choose_pause(const Target& target, const Tracing& tracing) {
    const bool freezer = can_freeze(tracing.scope.pid().value_or(::getpid()));
    // Among all processes, the records do not tell which to send signals to.
    if (tracing.scope.is_machine())
        return freezer && !target.command.empty() ? PauseMethod::freezer : PauseMethod::none;
    if (!freezer) return PauseMethod::signals;
    return tracing.scope.kernel && ScopedRealTime().is_real_time() ? PauseMethod::preemption : PauseMethod::freezer;
}

[[noreturn]] void refuse_lossless_machine() {
    fail("--lossless pauses what it traces, which cannot be the whole machine; give a command or -p, and no -a");
}

void note_sink_kinds(TraceSetup& setup, const Host& host) {
    for (const auto& [cpu, assignment] : setup.plan.traced) {
        const topology::Device& sink = host.topology.devices[assignment.sink];
        if (sink.kind == topology::Kind::trbe) setup.trbe_cpus.insert(cpu);
        if (sink.kind == topology::Kind::smb && sink.size) setup.smb_sizes[cpu] = *sink.size;
    }
}

// With no real-time priority, the recorder would wait its turn behind a workload that keeps every CPU busy.
void keep_a_cpu_for_recorder(topology::Plan& plan) {
    const CpuSet ours = affinity_of(0);
    if (ours.size() < 2 || !std::ranges::includes(plan.cpus(), ours) || ScopedRealTime().is_real_time()) return;
    plan.traced.erase(*ours.rbegin());
    plan.left_out["the recorder needs a CPU of its own, as it may not be real-time"].insert(*ours.rbegin());
}

void plan_cpus(TraceSetup& setup, const Tracing& tracing, const Host& host, topology::IdScheme ids) {
    topology::PlanRequest wanted{tracing.sink, tracing.scope.chosen_cpus(),
                                 affinity_of(tracing.scope.pid().value_or(0)), ids};
    std::string alone = pmu_of(host).names_sinks ? "" : "on this kernel";
    if (tracing.is_lossless()) {
        if (alone.empty()) alone = why_sinks_cannot_be_shared(tracing, host, setup.pause);
        if (!alone.empty()) alone = "with --lossless " + alone;
        wanted.sink_bytes_per_cpu = 32 << 10;
    }
    wanted.one_cpu_per_sink = alone;
    setup.plan = make_plan(host.topology, wanted);
    if (tracing.is_lossless() && !tracing.scope.is_machine() && !wanted.cpus) keep_a_cpu_for_recorder(setup.plan);
    note_sink_kinds(setup, host);
    if (tracing.is_lossless() && tracing.scope.is_machine() && setup.trbe_cpus != setup.plan.cpus())
        refuse_lossless_machine();

    std::vector<std::string> reasons;
    for (const auto& [reason, cpus] : setup.plan.left_out) reasons.push_back(cpus_text(cpus) + ": " + reason);
    if (!wanted.cpus && !reasons.empty()) {
        setup.notes.push_back(fmt::format("{} {} ({})",
                                          tracing.scope.is_machine() ? "tracing only" : "keeping the workload on",
                                          cpus_text(setup.plan.cpus()), join(reasons, "; ")));
    }
}

// Returns the TRCCONFIGR that the driver will derive, which it never reports.
uint32_t choose_options(TraceSetup& setup, const Tracing& tracing, const Host& host) {
    namespace bit = etm::config;
    const topology::Pmu& pmu = pmu_of(host);
    perf_event_attr& attr = setup.trace.attr;
    std::vector<std::string> terms;
    uint32_t config = 0;
    const auto add = [&](const std::string& term, uint64_t value, uint32_t bits) {
        set_term(attr, pmu, term, value);
        terms.push_back(term);
        config |= bits;
    };
    const auto require = [&](std::string_view option, bool (UnitRegisters::*feature)() const) {
        const CpuSet lacking = cpus_lacking(host, setup.trace.cpus, feature);
        if (!lacking.empty()) fail("the trace hardware of {} cannot do {}", cpus_text(lacking), option);
    };
    if (const std::string why = why_no_thread_ids(tracing, host); why.empty()) {
        add("contextid", 1, pmu.kernel_el() == 2 ? bit::vmid | bit::vmid_is_context_id : bit::context_id);
    } else {
        setup.notes.push_back(why + ", so the trace of threads that share a sink may not be told apart");
    }
    if (tracing.timestamps) {
        require("--timestamps", &UnitRegisters::has_timestamps);
        // From Linux 7.0 the value n asks for one every 2^(n-1) cycles.
        const bool has_interval = pmu.format.contains("timestamp") && pmu.format.at("timestamp").width > 1;
        add("timestamp", has_interval ? 8 : 1, bit::timestamps);
    }
    if (tracing.cycles) {
        require("--cycles", &UnitRegisters::has_cycle_counts);
        add("cycacc", 1, bit::cycle_counts);
    }
    attr.exclude_kernel = !tracing.scope.kernel;
    setup.trace.name = fmt::format("cs_etm/{}/{}", join(terms, ","), tracing.scope.kernel ? "" : "u");
    return config;
}

void choose_buffer_sizes(TraceSetup& setup, const Tracing& tracing, const Host& host) {
    const uint64_t page = ::getpagesize();
    uint64_t size = 1 << 20;
    for (const auto& [index, cpus] : setup.plan.cpus_by_sink()) {
        const topology::Device& sink = host.topology.devices[index];
        const bool in_memory = sink.kind == topology::Kind::etr || sink.kind == topology::Kind::trbe;
        size =
            std::max(size, in_memory ? std::max<uint64_t>(4 << 20, sink.size.value_or(0)) : 4 * sink.size.value_or(0));
    }
    // Under the workarounds for the Neoverse N2, a TRBE takes a page for each start and leaves the last one unused.
    const bool is_paced_trbe = tracing.is_lossless() && !setup.trbe_cpus.empty();
    const uint64_t needed = page * (is_paced_trbe ? 16 : setup.trbe_cpus.empty() ? 2 : 4);
    const uint64_t least = std::bit_ceil(std::max(tracing.buffer_size.value_or(0), needed));
    // Each pause takes a few such pages, which in a smaller buffer would leave little room between pauses.
    const uint64_t usual = size;
    size = std::bit_ceil(std::max({tracing.buffer_size.value_or(usual), least, is_paced_trbe ? 64 * page : 0}));
    setup.snapshot_size = size;
    // A TRBE loses a little twice in each lap of its ring, so for a small snapshot too the laps should be long.
    if (tracing.is_snapshot() && !setup.trbe_cpus.empty()) size = std::max(size, std::bit_ceil(usual));
    setup.ring_size = host.lockable_bytes ? 128 << 10 : 512 << 10;
    const uint64_t records =
        setup.ring_size + page + (tracing.is_snapshot() ? 2 * (SnapshotWatch::ring_size + page) : 0);
    const auto fits = [&] {
        const uint64_t total = size * setup.trace.cpus.size() + records * setup.side_band.cpus.size();
        return total <= host.lockable_bytes.value_or(total);
    };
    while (!fits() && size > least) size /= 2;
    if (!fits()) throw Error(explain_refusal(Refusal(Refusal::Call::map_trace, EPERM, -1), host, setup.needs));
    setup.trace.trace_size = size;
    setup.snapshot_size = std::min(setup.snapshot_size, size);
    setup.trace.overwrite = tracing.is_snapshot() && setup.trbe_cpus.empty();
    // A TRBE drops a little trace each time that it wakes us, and a lossless recorder wakes by itself.
    if (tracing.is_lossless()) setup.trace.attr.aux_watermark = std::min<uint64_t>(size, 1U << 31);
}

}  // namespace

std::string_view name_of(PauseMethod method) {
    constexpr std::array names{"none", "the cgroup freezer", "SIGSTOP and SIGCONT", "preemption by real-time threads"};
    return names.at(static_cast<size_t>(method));
}

tracefile::TraceUnit describe_unit(const Host& host, int cpu, const topology::Assignment& assignment, uint32_t config) {
    using tracefile::Protocol;
    const UnitRegisters& id = host.topology.cpus.at(cpu).registers;
    const Protocol newer = id.is_ete() ? Protocol::ete : Protocol::etmv4;
    return {.cpu = cpu,
            .sink = host.topology.devices[assignment.sink].name,
            .trace_id = assignment.trace_id,
            .protocol = id.ccer ? etm::protocol_of_etmidr(id.idr1) : newer,
            .registers = {config, id.idr0, id.idr1, id.idr2, id.idr8, id.devarch, id.ccer.value_or(0)},
            .auth_status = id.auth_status,
            .timestamp_source = id.timestamp_source};
}

EventSpec bare_trace_event(const Host& host, const std::map<int, topology::Assignment>& cpus) {
    const topology::Pmu& pmu = pmu_of(host);
    EventSpec spec{.name = "cs_etm//u"};
    for (const auto& [cpu, assignment] : cpus) spec.cpus.insert(cpu);
    spec.attr.type = pmu.type;
    spec.attr.sample_period = 1;
    spec.attr.sample_type = common_sample_type;
    spec.attr.sample_id_all = spec.attr.exclude_kernel = spec.attr.exclude_hv = 1;
    spec.attr.exclude_guest = 1;  // or recent kernels trace a guest's user code, which we would take for QEMU's
    spec.prepare = [&host, &pmu, cpus](perf_event_attr& attr, int cpu, bool maps_trace) {
        const topology::Device& sink = host.topology.devices[cpus.at(cpu).sink];
        if (sink.sink_id) {
            set_term(attr, pmu, "sinkid", *sink.sink_id);
        } else if (maps_trace) {  // the kernel takes the sink that is enabled, and disables it again
            const std::string path = fmt::format("{}/bus/coresight/devices/{}/enable_sink", host.sysfs, sink.name);
            const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
            if (!file)
                fail_errno("this kernel's sinks are chosen through sysfs{}: {}", is_root() ? "" : ", which needs root",
                           path);
            write_all(file.get(), as_bytes("1"), path);
        }
    };
    return spec;
}

TraceSetup make_trace_setup(const Target& target, const Tracing& tracing, const Host& host, topology::IdScheme ids,
                            const KernelText* kernel) {
    TraceSetup setup;
    if (tracing.is_lossless()) setup.pause = choose_pause(target, tracing);
    plan_cpus(setup, tracing, host, ids);
    setup.needs = {.kernel = tracing.scope.kernel,
                   .cpu_wide = tracing.scope.is_machine() || (tracing.is_lossless() && setup.plan.shares_a_sink()),
                   .pid = tracing.scope.pid()};
    setup.trace = bare_trace_event(host, setup.plan.traced);
    // On every CPU, since a thread can map code on one and run it on another. Where most of the
    // run is not kept, switches are worth their cost only to account for time, or to find a sink that was left off.
    const bool keeps_all = tracing.is_lossless() || std::holds_alternative<Plain>(tracing.policy);
    const bool switches = tracing.is_lossless() || (tracing.is_snapshot() && setup.can_race()) ||
                          (!setup.needs.cpu_wide && (keeps_all || tracing.timestamps));
    setup.side_band = side_band_event(host.topology.online(), switches);
    const uint32_t config = choose_options(setup, tracing, host);
    choose_buffer_sizes(setup, tracing, host);

    unsigned comparator_pairs = 8;  // the most that the kernel takes
    // For an ETMv3 or a PTM, attr.config is ETMCR itself, where a context ID of four bytes is bits 14 and 15 together.
    const auto etmcr = static_cast<uint32_t>(setup.trace.attr.config | (setup.trace.attr.config >> 14 & 1) << 15);
    for (const auto& [cpu, assignment] : setup.plan.traced) {
        const UnitRegisters& registers = host.topology.cpus.at(cpu).registers;
        setup.units.push_back(describe_unit(host, cpu, assignment, registers.ccer ? etmcr : config));
        comparator_pairs = std::min(comparator_pairs, registers.comparator_pairs());
    }
    setup.filter = make_address_filter(target, tracing, kernel, comparator_pairs);
    setup.trace.filter = setup.filter.for_kernel;
    if (!setup.filter.doubt.empty()) setup.notes.push_back(setup.filter.doubt);
    return setup;
}

void check_lossless_scope(const Tracing& tracing, const Host& host) {
    const bool has_trbe = std::ranges::count(host.topology.devices, topology::Kind::trbe, &topology::Device::kind) != 0;
    if (tracing.is_lossless() && tracing.scope.is_machine() && !has_trbe) refuse_lossless_machine();
}

topology::IdScheme likely_id_scheme(const topology::Pmu& pmu) {
    return pmu.format.contains("cc_threshold") ? topology::IdScheme::per_sink : topology::IdScheme::fixed;
}

// An ETR is as large as the buffer if the kernel finds the memory, but it falls back to its own size without a word.
uint64_t capacity_of(const topology::Device& sink, uint64_t buffer_size) {
    constexpr uint64_t smallest_sink = 8 << 10;
    return std::min(buffer_size, std::max<uint64_t>(sink.size.value_or(smallest_sink), 1024));
}

std::string describe_setup(const TraceSetup& setup, const Tracing& tracing, const Host& host) {
    std::string text;
    for (const auto& [index, cpus] : setup.plan.cpus_by_sink()) {
        const topology::Device& sink = host.topology.devices[index];
        text += fmt::format("{} -> {} ({}{}{})\n", cpus_text(cpus), printable(sink.name), kind_of(sink),
                            sink.size ? ", " + size_text(*sink.size) : "",
                            sink.sink_id ? fmt::format(", sinkid {:#x}", *sink.sink_id) : "");
    }
    for (const auto& [reason, cpus] : setup.plan.left_out) {
        text += fmt::format("{} left out: {}\n", cpus_text(cpus), printable(reason));
    }
    const perf_event_attr& attr = setup.trace.attr;
    text += fmt::format("\nevent    {}, on each CPU, {}\n", setup.trace.name,
                        setup.needs.cpu_wide ? "for every process" : "following the workload's threads");
    text +=
        fmt::format("attr     type={} config={:#x} exclude_kernel={} exclude_guest={} inherit={} sample_type={:#x}\n",
                    attr.type, attr.config, int{attr.exclude_kernel != 0}, int{attr.exclude_guest != 0},
                    int{!setup.needs.cpu_wide}, attr.sample_type);
    text += fmt::format("buffers  {} of trace{} and {} of records for each CPU\n", size_text(setup.trace.trace_size),
                        tracing.is_snapshot() ? ", overwritten," : "", size_text(setup.ring_size));
    if (!setup.trace.filter.empty()) text += fmt::format("filter   {}\n", printable(setup.filter.for_people));
    if (const auto* strobe = std::get_if<Strobe>(&tracing.policy))
        text += fmt::format("strobe   {} in each {}\n", duration_text(strobe->on), duration_text(strobe->period));
    if (tracing.is_lossless()) text += fmt::format("pause    {}\n", name_of(setup.pause));
    return text;
}

}  // namespace cstrace::capture
