// What `record` and `stat` have in common.
#pragma once

#include <limits>

#include "base/error.h"
#include "capture/recording.h"
#include "cli/command.h"

namespace cstrace::cli {

class TargetOptions {
public:
    void declare(Options& options, capture::RecordRequest& request) {
        options.add("-p,--pid", "PID", pid_, "A running process, with its threads and new children");
        options.flag("-a,--all", request.everything, "Every process");
        options.add("-C,--cpus", "LIST", request.cpus, "Only these CPUs, as in 0-3,8; a command is kept on them");
        options.add("--duration", "SECONDS", request.seconds, "Stop after this long");
    }

    std::optional<pid_t> pid() const {
        if (pid_ && (*pid_ == 0 || *pid_ > std::numeric_limits<pid_t>::max())) fail("there is no process {}", *pid_);
        return pid_;
    }

private:
    std::optional<uint64_t> pid_;
};

}  // namespace cstrace::cli
