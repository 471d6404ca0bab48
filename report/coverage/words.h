// What the coverage formats say in common. Text that comes back is safe to print, but not escaped for any markup.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "base/utf8.h"

namespace cstrace::report {

// Why something that was not seen may still have run, as sentences. Empty if the coverage is complete.
std::vector<std::string> coverage_doubts(const analysis::Coverage& coverage);
// For when a baseline has been compared, and has lost no outcome.
std::string nothing_lost(const analysis::Coverage& coverage);
constexpr std::string_view emulation_notice = "Recorded under an emulator, not on hardware.";

// "lines 92.3% (24/26), functions 100% (3/3), branches 75.0% (9/12)"
std::string coverage_summary(const analysis::CoverageTotals& totals);

// A line, or a branch of a binary without lines, that has outcomes missing.
struct MissingBranches {
    std::string place;    // "src/parse.c:12", "app:0x1054"
    std::string what;     // "never taken to line 14"
    std::string context;  // the line's text, or "main+0x1c"
};
// With `only_lost`, just the outcomes that the baseline had.
std::vector<MissingBranches> missing_branches(const analysis::Coverage& coverage, bool only_lost);

// "3-7, 12", where a run takes in the lines with no code between those that did not run.
std::string lines_not_run(const analysis::FileCoverage& file);

}  // namespace cstrace::report
