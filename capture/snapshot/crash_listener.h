// Hears of crashes anywhere on the machine, through Linux's process events, and leaves the processes alone.
//
// Only a parent can ask how a process has ended, and perf's records do not say.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/descriptor.h"

namespace cstrace::capture {

class CrashListener {
public:
    struct Crash {
        pid_t pid = 0;
        int signal = 0;  // 0 as the core dump starts. Then each thread's end brings the signal.
    };

    CrashListener();

    // -1 if the kernel does not tell us: in a container, without CONFIG_PROC_EVENTS, or before Linux 6.6 without root.
    int fd() const { return socket_.get(); }
    std::optional<Crash> next(int milliseconds = 0);

private:
    Descriptor socket_;
};

// What can be had without that: the signal that has killed a process, for as long as its parent has not asked. Else 0.
int fatal_signal_of_zombie(pid_t pid);

}  // namespace cstrace::capture
