// The flags that `record` and `stat` have in common.
#pragma once

#include "capture/flags.h"
#include "cli/command.h"

namespace cstrace::cli {

inline void declare_target(Options& options, capture::TargetFlags& flags) {
    options.add("-p,--pid", "PID", flags.pid, "A running process, with its threads and new children");
    options.flag("-a,--all", flags.all, "Every process");
    options.add("-C,--cpus", "LIST", flags.cpus, "Only these CPUs, as in 0-3,8; a command is kept on them");
    options.add("--duration", "SECONDS", flags.duration, "Stop after this long");
}

}  // namespace cstrace::cli
