// Where and how urgently the workload and the recorder run.
#pragma once

#include <sched.h>

#include <optional>

#include "base/descriptor.h"
#include "capture/process/guardian.h"
#include "topology/cpu_list.h"

namespace cstrace::capture {

// Thread 0 is the caller. The set is empty if there is no such thread.
topology::CpuSet affinity_of(pid_t tid);
bool set_affinity(pid_t tid, const topology::CpuSet& cpus);

// Keeps a process's threads within `cpus`. With `restore`, they get their old CPUs back however we end.
class ScopedAffinity {
public:
    ScopedAffinity(pid_t pid, const topology::CpuSet& cpus, bool restore);

private:
    std::optional<Guardian> guardian_;
};

constexpr int recorder_priority = 50;  // in SCHED_FIFO

// While this lives, the calling thread wakes on time: SCHED_FIFO if that is allowed, and with no timer slack.
class ScopedRealTime {
public:
    ScopedRealTime();
    ScopedRealTime(const ScopedRealTime&) = delete;
    ScopedRealTime& operator=(const ScopedRealTime&) = delete;
    ~ScopedRealTime();

    bool is_real_time() const { return real_time_; }

private:
    int old_policy_;
    sched_param old_priority_{};
    int old_timer_slack_;
    bool real_time_;
};

// Moves the calling thread from CPU to CPU, and in the end gives it its old CPUs back. It is real-time meanwhile if
// that is allowed, so that it does not queue for a busy CPU.
class CpuVisit {
public:
    CpuVisit();
    CpuVisit(const CpuVisit&) = delete;
    CpuVisit& operator=(const CpuVisit&) = delete;
    ~CpuVisit();

    // False if the CPU is outside our cpuset.
    bool move_to(int cpu);

private:
    topology::CpuSet old_cpus_;
    std::optional<ScopedRealTime> real_time_;
    bool moved_ = false;
};

// While this lives, no CPU enters an idle state that powers it down. It needs root.
class ScopedShallowIdle {
public:
    ScopedShallowIdle();
    bool is_held() const { return static_cast<bool>(request_); }

private:
    Descriptor request_;
};

}  // namespace cstrace::capture
