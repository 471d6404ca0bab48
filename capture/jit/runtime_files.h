// The files in which runtimes describe their generated code.
#pragma once

#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// Copies the jitdump and the perf map of each recorded process into the recording, since both lie in places that are
// cleaned up, and are named by a process ID that will be used again.
void save_runtime_files(tracefile::PerfWriter& writer);

}  // namespace cstrace::capture
