#include "capture/process/scheduling.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <array>
#include <cstring>
#include <map>

#include "base/error.h"
#include "capture/process/privilege.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

using CpuMask = std::array<cpu_set_t, topology::max_cpus / CPU_SETSIZE>;

}  // namespace

topology::CpuSet affinity_of(pid_t tid) {
    CpuMask mask{};
    topology::CpuSet cpus;
    if (::sched_getaffinity(tid, sizeof mask, mask.data()) != 0) return cpus;
    const auto count = static_cast<size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
    for (int cpu = 0; cpus.size() < count; ++cpu) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpu);
    }
    return cpus;
}

bool set_affinity(pid_t tid, const topology::CpuSet& cpus) {
    CpuMask mask{};
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
    return ::sched_setaffinity(tid, sizeof mask, mask.data()) == 0;
}

ScopedAffinity::ScopedAffinity(pid_t pid, const topology::CpuSet& cpus, bool restore) {
    if (restore) {
        std::map<pid_t, topology::CpuSet> before;
        for (const pid_t tid : list_threads(pid)) before[tid] = affinity_of(tid);
        guardian_.emplace([pid, before, leader = affinity_of(pid)] {
            for (const pid_t tid : list_threads(pid)) set_affinity(tid, before.contains(tid) ? before.at(tid) : leader);
        });
    }
    // A thread that still has its old CPUs may start another.
    constexpr int most_passes = 10;
    bool changed = true;
    for (int pass = 0; changed && pass < most_passes; ++pass) {
        changed = false;
        for (const pid_t tid : list_threads(pid)) {
            topology::CpuSet own = affinity_of(tid);
            if (std::erase_if(own, [&](int cpu) { return !cpus.contains(cpu); }) == 0) continue;
            changed = true;
            if (set_affinity(tid, own.empty() ? cpus : own) || errno == ESRCH) continue;
            if (errno == EPERM) fail("process {} is another user's\nTo trace it, {}.", pid, how_to_gain("SYS_NICE"));
            fail("cannot keep the workload on {}: {}", topology::cpus_text(cpus),
                 errno == EINVAL ? "its cpuset holds none of them" : std::strerror(errno));
        }
    }
}

ScopedRealTime::ScopedRealTime() : old_policy_(::sched_getscheduler(0)), old_timer_slack_(::prctl(PR_GET_TIMERSLACK)) {
    ::sched_getparam(0, &old_priority_);
    const sched_param priority{std::max(recorder_priority, old_priority_.sched_priority)};
    real_time_ = ::sched_setscheduler(0, SCHED_FIFO, &priority) == 0;
    ::prctl(PR_SET_TIMERSLACK, 1);
}

ScopedRealTime::~ScopedRealTime() {
    if (real_time_) ::sched_setscheduler(0, old_policy_, &old_priority_);
    ::prctl(PR_SET_TIMERSLACK, old_timer_slack_);
}

CpuVisit::CpuVisit() : old_cpus_(affinity_of(0)) {
    if (::sched_getscheduler(0) != SCHED_FIFO) real_time_.emplace();
}

CpuVisit::~CpuVisit() {
    if (moved_) set_affinity(0, old_cpus_);
}

bool CpuVisit::move_to(int cpu) {
    moved_ = true;
    return set_affinity(0, {cpu});
}

// The kernel honours the limit, in microseconds of wake-up latency, until the file is closed.
ScopedShallowIdle::ScopedShallowIdle() : request_(::open("/dev/cpu_dma_latency", O_WRONLY | O_CLOEXEC)) {
    const int32_t latency = 0;
    if (request_ && ::write(request_.get(), &latency, sizeof latency) < 0) request_ = Descriptor();
}

}  // namespace cstrace::capture
