#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/output.h"
#include "decode/profile.h"
#include "report/path_comparison.h"

namespace cstrace::report {

// For each pair of threads that differ: the branch, its call stack and the instructions before it.
void write_partings(const std::array<TracedRun, 2>& runs, const std::vector<ThreadPair>& pairs,
                    const std::vector<std::string>& source_roots, Output& out);

// The `top` functions (0: all) whose instruction counts differ most.
void write_count_differences(const std::array<decode::Profile, 2>& profiles, const BinaryFilter& binary, size_t top,
                             Output& out);

}  // namespace cstrace::report
