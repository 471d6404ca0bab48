// Where and how urgently the workload and the recorder run.
#pragma once

#include <sched.h>

#include <optional>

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
    bool real_time_;
};

}  // namespace cstrace::capture
