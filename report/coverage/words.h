// What the coverage formats say in common. Text that comes back is safe to print, but not escaped for any markup.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "analysis/coverage/misses.h"
#include "base/utf8.h"

namespace cstrace::report {

// Why something that was not seen may still have run, as sentences. Empty if the coverage is complete.
std::vector<std::string> coverage_doubts(const analysis::Coverage& coverage);
// What a change leaves out, how much is unmeasured, for each cause and with its remedy, and how much is exception
// clean-up, as sentences.
std::vector<std::string> coverage_remarks(const analysis::Coverage& coverage);
// For when a baseline has been compared, and has lost no outcome.
std::string nothing_lost(const analysis::Coverage& coverage);
constexpr std::string_view emulation_notice = "Recorded under an emulator, not on hardware.";

struct CauseWords {
    std::string_view name;    // as in JSON: "jump-table"
    std::string_view phrase;  // "a jump whose table could not be recovered"
    std::string_view remedy;  // "Build with -fno-jump-tables."
};
CauseWords words_for(analysis::UnmeasuredCause cause);

// "lines 92.3% (24/26), functions 100% (3/3), branches 75.0% (9/12, 2 unmeasured)"
std::string coverage_summary(const analysis::CoverageTotals& totals);

// "never taken to line 14", "2 of 5 cases never chosen: lines 7, 9". Empty if the decisions have no such miss.
std::string describe_misses(const std::vector<analysis::Decision>& decisions, analysis::MissKind kind, bool complete);

// A line, or a decision of a binary without lines, that has outcomes missing.
struct MissingBranches {
    std::string place;                                // "src/parse.c:12", "app:0x1054"
    std::string what;                                 // "never taken to line 14"
    std::string context;                              // the line's text, or "main+0x1c"
    const analysis::FileCoverage* file = nullptr;     // null in a binary without lines
    uint32_t line = 0;                                // in such a binary, the number of the function, from 1
    const analysis::CoveredBinary* binary = nullptr;  // set only for such a binary
};
std::vector<MissingBranches> missing_branches(const analysis::Coverage& coverage, analysis::MissKind kind);

// "3-7, 12"
std::string line_runs_text(const std::vector<analysis::LineRun>& runs);
// For a format that has only covered and missed: what it leaves out, as a sentence with no full stop. May be empty.
std::string two_state_notice(const analysis::Coverage& coverage, std::string_view format);

}  // namespace cstrace::report
