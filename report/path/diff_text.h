#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/diff/run_comparison.h"
#include "base/output.h"

namespace cstrace::report {

struct DiffLayout {
    std::array<std::string, 2> paths;
    std::vector<std::string> source_roots;
    size_t top = 0;  // how many functions to list; 0 for all
};

// For each pair of threads that differ: the branch, its call stack and the instructions before it. Then the functions
// whose instruction counts differ most.
void write_diff(const analysis::RunComparison& comparison, const DiffLayout& layout, Output& out);

}  // namespace cstrace::report
