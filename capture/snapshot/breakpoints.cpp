#include "capture/snapshot/breakpoints.h"

#include <linux/hw_breakpoint.h>

#include <algorithm>

#include "capture/perf/side_band.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

constexpr uint64_t link_register_and_stack_pointer = uint64_t{3} << 30;

struct BreakpointSample {
    uint64_t id, address;
    int32_t pid, tid;
    uint64_t time, cpu, abi, link_register, stack_pointer;
};

EventSpec breakpoint_event(uint64_t address, const topology::CpuSet& cpus) {
    EventSpec spec{.name = "breakpoint", .cpus = cpus};
    perf_event_attr& attr = spec.attr;
    attr.type = PERF_TYPE_BREAKPOINT;
    attr.bp_type = HW_BREAKPOINT_X;
    attr.bp_addr = address;
    attr.bp_len = HW_BREAKPOINT_LEN_4;
    attr.sample_period = 1;
    attr.sample_type = common_sample_type | PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = link_register_and_stack_pointer;
    attr.exclude_kernel = attr.exclude_hv = attr.remove_on_exec = 1;
    return spec;
}

EventSpec ring_owner(const topology::CpuSet& cpus) {
    EventSpec spec = side_band_event(cpus, false);
    spec.attr.mmap = spec.attr.mmap2 = spec.attr.build_id = spec.attr.comm = spec.attr.comm_exec = spec.attr.task = 0;
    return spec;
}

}  // namespace

Breakpoints::Breakpoints(const Trigger& trigger, const topology::CpuSet& cpus, size_t ring_size)
    : finder_(trigger), rings_({ring_owner(cpus)}, {EventTarget::Kind::this_thread}, ring_size) {}

bool Breakpoints::add(pid_t pid, uint64_t address, Breakpoint::Role role) {
    try {
        EventSpec spec = breakpoint_event(address, rings_.specs().front().cpus);
        // A recorder that woke as a call began might take its CPU, and make it slow.
        spec.attr.wakeup_events = role == Breakpoint::Role::entry && finder_.trigger().slower_than ? 0 : 1;
        auto events = std::make_shared<EventSet>(std::vector{spec}, EventTarget{EventTarget::Kind::process, pid}, 0);
        for (const KernelEvent* event : events->events(0)) event->redirect_to(rings_.owner_of_ring(event->cpu()));
        processes_[pid].push_back({address, role, std::move(events)});
    } catch (const Refusal& refusal) {
        if (refusal.code == ENOSPC) return false;
        fail(
            "--trigger needs a hardware breakpoint, and the kernel gives none ({}); it may lack "
            "CONFIG_HAVE_HW_BREAKPOINT",
            refusal.what());
    } catch (const Error&) {
        // The process has ended.
    }
    return true;
}

void Breakpoints::arm(pid_t pid) {
    for (const MemoryRegion& region : read_maps(pid)) {
        if (region.executable) arm(pid, region.path, region.start, region.end - region.start, region.file_offset);
    }
}

void Breakpoints::arm(pid_t pid, const std::string& path, uint64_t start, uint64_t size, uint64_t file_offset) {
    using Role = Breakpoint::Role;
    const TriggerSites sites = finder_.in_mapping(fmt::format("/proc/{}/root", pid), path, start, size, file_offset);
    Process& process = processes_[pid];
    const auto is_here = [&](const Breakpoint& each) { return each.address - start < size; };
    if (sites.entries.empty()) {
        std::erase_if(process, is_here);  // other code has taken the function's place
        return;
    }
    if (std::ranges::count(process, sites.entries.front(), &Breakpoint::address) != 0) return;

    // The entries come last, so that no call is seen to start that cannot be seen to end.
    const bool is_timed = finder_.trigger().slower_than.has_value();
    const auto add_all = [&](const std::vector<uint64_t>& addresses, Role role) {
        return std::ranges::all_of(addresses, [&](uint64_t address) { return add(pid, address, role); });
    };
    if (is_timed && !sites.has_other_exits) {
        if (add_all(sites.returns, Role::return_instruction) && add_all(sites.entries, Role::entry)) return;
        std::erase_if(process, is_here);
    }
    if (add_all(sites.entries, is_timed ? Role::entry_of_many_exits : Role::entry)) return;
    fail(
        "the CPUs have too few free hardware breakpoints for every {} in {}; a debugger may hold some, or name one "
        "copy by its mangled name",
        finder_.trigger().function, path);
}

void Breakpoints::on_fork(pid_t pid, pid_t parent) {
    if (const auto found = processes_.find(parent); found != processes_.end()) processes_[pid] = found->second;
}

void Breakpoints::on_lost_samples() {
    threads_.clear();
    ++untimed_;
}

bool Breakpoints::is_awaited(uint64_t return_address) const {
    return std::ranges::any_of(threads_, [&](const auto& thread) {
        return std::ranges::count(thread.second.calls(), return_address, &OpenCalls::Call::return_address) != 0;
    });
}

void Breakpoints::watch_return_address(pid_t pid, uint64_t address) {
    Process& process = processes_[pid];
    if (std::ranges::count(process, address, &Breakpoint::address) != 0) return;
    while (!add(pid, address, Breakpoint::Role::return_address)) {
        const auto spare = std::ranges::find_if(process, [this](const Breakpoint& each) {
            return each.role == Breakpoint::Role::return_address && !is_awaited(each.address);
        });
        if (spare == process.end()) return;
        process.erase(spare);
    }
}

uint64_t Breakpoints::time_of_sample(Bytes body) { return load<uint64_t>(&body[offsetof(BreakpointSample, time)]); }

std::optional<Breakpoints::Firing> Breakpoints::on_sample(Bytes body) {
    using Role = Breakpoint::Role;
    if (body.size() < sizeof(BreakpointSample)) return std::nullopt;
    const auto sample = load<BreakpointSample>(body.data());
    const auto process = processes_.find(sample.pid);
    if (process == processes_.end()) return std::nullopt;
    // Before Linux 5.13, a breakpoint outlives an exec, and then lies in other code.
    const auto hit = std::ranges::find(process->second, sample.address, &Breakpoint::address);
    if (hit == process->second.end()) return std::nullopt;
    const std::optional<Duration> limit = finder_.trigger().slower_than;
    if (!limit) return Firing{sample.tid};

    OpenCalls& calls = threads_[sample.tid];
    if (hit->role == Role::entry || hit->role == Role::entry_of_many_exits) {
        untimed_ += calls.enter({sample.address, sample.stack_pointer, sample.link_register, sample.time});
        if (hit->role == Role::entry_of_many_exits) watch_return_address(sample.pid, sample.link_register);
        return std::nullopt;
    }
    // The caller may also come to a return address by a branch.
    if (hit->role == Role::return_address && sample.link_register != sample.address) return std::nullopt;
    const auto return_address = hit->role == Role::return_address ? std::optional(sample.address) : std::nullopt;
    const Duration time(calls.leave(sample.stack_pointer, sample.time, return_address).value_or(0));
    return time >= *limit ? std::optional(Firing{sample.tid, time}) : std::nullopt;
}

}  // namespace cstrace::capture
