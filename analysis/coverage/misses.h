// Picks out of a coverage report what is not covered.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

enum class MissKind : uint8_t {
    missed,  // did not happen
    lost,    // did not happen, and did in the baseline
};

bool has_miss(const BranchCoverage& branch, MissKind kind);

struct LineRun {
    uint32_t first = 0;
    uint32_t last = 0;

    bool operator==(const LineRun&) const = default;
};

// A run takes in the lines with no code that lie between lines that did not run.
std::vector<LineRun> missed_line_runs(const FileCoverage& file);

}  // namespace cstrace::analysis
