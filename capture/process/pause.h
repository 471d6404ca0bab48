// Ways to hold a workload still. Neither leaves it held, however the recorder ends.
#pragma once

#include <sys/types.h>

#include <memory>
#include <set>

namespace cstrace::capture {

class Pause {
public:
    virtual ~Pause() = default;

    // `processes` are those of the workload, and `running` its threads that are on a CPU.
    virtual void hold(const std::set<pid_t>& processes, const std::set<pid_t>& running) = 0;
    virtual void release() = 0;
    // Whether, since hold(), every thread is known to have stopped, in the kernel's code too.
    virtual bool is_complete() const { return false; }
};

// The cgroup v2 freezer, which needs a writable hierarchy and Linux 5.2.
bool can_freeze(pid_t pid);

// Once hold() returns, a thread runs no user code after its CPU's next interrupt.
std::unique_ptr<Pause> make_freezer(pid_t pid);

// SIGSTOP and SIGCONT. A thread may run on for a while after hold().
std::unique_ptr<Pause> make_signal_pause();

// Holds one process, with the freezer or else with SIGSTOP, until the result is destroyed. Waits up to a second for its
// threads to stop.
std::unique_ptr<Pause> hold_process(pid_t pid);

}  // namespace cstrace::capture
