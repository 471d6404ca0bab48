#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/diff/path_comparison.h"
#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

// For each pair of threads that differ: the branch, its call stack and the instructions before it.
void write_partings(const std::array<analysis::TracedRun, 2>& runs, const std::vector<analysis::ThreadPair>& pairs,
                    const std::vector<std::string>& source_roots, Output& out);

// The `top` functions (0: all) whose instruction counts differ most.
void write_count_differences(const std::array<decode::Profile, 2>& profiles, const analysis::BinaryFilter& binary,
                             size_t top, Output& out);

}  // namespace cstrace::report
