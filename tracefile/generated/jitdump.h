// jit-PID.dump, in which a runtime logs each function that it compiles, with its bytes and source lines. The format is
// perf's: tools/perf/Documentation/jitdump-specification.txt in Linux.
#pragma once

#include <string>
#include <vector>

#include "tracefile/generated/code.h"

namespace cstrace::tracefile {

struct Jitdump {
    std::vector<JitFunction> functions;  // a function that moved is there once for each place
    bool has_monotonic_times = true;     // otherwise they are of the processor's own counter
    bool is_cut = false;                 // it ends inside a record, as it does while the runtime is still writing
};

// The result points into `file`. Throws if `file` is no jitdump, or is damaged.
Jitdump read_jitdump(Bytes file, const std::string& name);

}  // namespace cstrace::tracefile
