// The ptrace tracer of a tree of processes. It changes their execs, and passes signals and job control through.
#pragma once

#include "capture/emulator/helper.h"
#include "capture/emulator/launcher.h"

namespace cstrace::capture {

// Becomes the tracer of `pid` and of all that it will start. Returns an errno.
int seize_process_tree(pid_t pid);

// Returns once no tracee is left. Each thread that ends is reported before its parent can learn of that.
void follow_until_all_end(pid_t command, const Launcher& launcher, const HelperSocket& reports);

}  // namespace cstrace::capture
