// Follows every exec in a command's tree of processes, with no privilege and no binfmt_misc.
//
// A seccomp filter, which every descendant inherits, stops a thread at exec and lets other system calls run at full
// speed. A helper process is their ptrace tracer. A filter cannot be removed, and with no tracer it would make exec
// fail. So the helper stays until the last of them has ended, even if cstrace has ended or been killed.
#pragma once

#include "capture/emulator/helper.h"
#include "capture/emulator/launcher.h"

namespace cstrace::capture {

class ExecFollower {
public:
    // `reports` gets following or not_following before the command runs, and then lost, note and ended.
    ExecFollower(const Launcher& launcher, HelperSocket reports, HelperProcess::Parent parent);

    // For the command's process to call, between its fork and its exec. False if exec cannot be followed.
    bool follow_this_process();
    // For the parent to call after that fork.
    void close_sockets();

private:
    std::string why_not_followed();

    HelperSocket reports_;
    std::optional<HelperProcess> helper_;
    HelperSocket to_helper_;  // closed before helper_ is waited for
};

}  // namespace cstrace::capture
