// perf-PID.map, in which a runtime names the functions that it compiles: "START SIZE NAME" on each line, in hex.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tracefile/generated/code.h"

namespace cstrace::tracefile {

inline std::string perf_map_path(int32_t pid) { return "/tmp/perf-" + std::to_string(pid) + ".map"; }

// Skips the lines that have another form, as perf does.
std::vector<JitFunction> read_perf_map(std::string_view text);

}  // namespace cstrace::tracefile
