// Picks out of a coverage report what is not covered.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

enum class MissKind : uint8_t {
    missed,      // did not happen
    unmeasured,  // may have happened
    lost,        // is not covered, and was in the baseline
};

bool is_miss(const Outcome& outcome, MissKind kind);
bool has_miss(const Decision& decision, MissKind kind);

struct LineRun {
    uint32_t first = 0;
    uint32_t last = 0;

    bool operator==(const LineRun&) const = default;
};

// The lines that are unmeasured for `cause`, or with no cause those that are missed. A run takes in the lines with no
// code that lie between them.
std::vector<LineRun> missed_line_runs(const std::vector<LineCoverage>& lines,
                                      UnmeasuredCause cause = UnmeasuredCause::none);

struct UnmeasuredTotal {
    UnmeasuredCause cause = UnmeasuredCause::none;
    uint64_t lines = 0;
    uint64_t functions = 0;
    uint64_t outcomes = 0;
};

// One for each cause that occurs.
std::vector<UnmeasuredTotal> unmeasured_totals(const Coverage& coverage);

}  // namespace cstrace::analysis
