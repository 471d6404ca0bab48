#include "report/coverage/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/coverage/misses.h"
#include "base/text.h"

namespace cstrace::report {
namespace {

std::string missing_outcome(const analysis::BranchCoverage& branch, bool complete) {
    if (!branch.reached()) return complete ? "never reached" : "not seen";
    const bool never_taken = branch.taken.count == 0;
    const uint32_t line = (never_taken ? branch.taken : branch.not_taken).next_line;
    const std::string words = never_taken ? (complete ? "never taken" : "not seen taken")
                                          : (complete ? "never fell through" : "not seen to fall through");
    return line == 0 ? words : fmt::format("{} to line {}", words, line);
}

// Copies of a template or an inlined function often miss the same outcome, which is then said once.
std::string missing_outcomes(const analysis::LineCoverage& line, bool complete, analysis::MissKind kind) {
    std::vector<std::pair<std::string, int>> outcomes;
    for (const analysis::BranchCoverage& branch : line.branches) {
        if (!has_miss(branch, kind)) continue;
        std::string outcome = missing_outcome(branch, complete);
        const auto same = std::ranges::find(outcomes, outcome, &std::pair<std::string, int>::first);
        if (same == outcomes.end()) {
            outcomes.emplace_back(std::move(outcome), 1);
        } else {
            ++same->second;
        }
    }
    std::vector<std::string> parts;
    parts.reserve(outcomes.size());
    for (const auto& [outcome, count] : outcomes) {
        parts.push_back(line.branches.size() == 1 ? outcome
                                                  : fmt::format("{} of {} {}", count, line.branches.size(), outcome));
    }
    return join(parts, "; ");
}

}  // namespace

std::vector<std::string> coverage_doubts(const analysis::Coverage& coverage) {
    std::vector<std::string> doubts;
    if (!coverage.gaps.empty()) {
        std::map<decode::GapCause, uint64_t> by_cause;
        for (const auto& [gap, count] : coverage.gaps) by_cause[gap.cause] += count;
        std::vector<std::string> causes;
        causes.reserve(by_cause.size());
        for (const auto& [cause, count] : by_cause)
            causes.push_back(fmt::format("{}: {}", name_of(cause), with_commas(count)));
        doubts.push_back(fmt::format(
            "The trace is incomplete: it has gaps ({}), so what was not seen may still have run.", join(causes, ", ")));
    }
    if (coverage.filtered) {
        doubts.emplace_back(
            "The trace is incomplete: an address filter left code out, so what was not seen may still have run.");
    }
    return doubts;
}

std::string nothing_lost(const analysis::Coverage& coverage) {
    if (coverage.uncompared_outcomes == 0) return "Every branch that the baseline covered is still covered.";
    return fmt::format(
        "Nothing that can be compared with the baseline is lost. It covered {} in code that has changed or gone.",
        counted(coverage.uncompared_outcomes, "branch outcome"));
}

std::string coverage_summary(const analysis::CoverageTotals& totals) {
    std::vector<std::string> parts;
    for (const auto& [name, ratio] :
         {std::pair("lines", totals.lines), {"functions", totals.functions}, {"branches", totals.branches}}) {
        if (ratio.total == 0) continue;
        parts.push_back(fmt::format("{} {} ({}/{})", name, ratio.percent(), ratio.covered, ratio.total));
    }
    return join(parts, ", ");
}

std::vector<MissingBranches> missing_branches(const analysis::Coverage& coverage, bool only_lost) {
    const analysis::MissKind kind = only_lost ? analysis::MissKind::lost : analysis::MissKind::missed;
    std::vector<MissingBranches> all;
    for (const analysis::FileCoverage& file : coverage.files) {
        for (const analysis::LineCoverage& line : file.lines) {
            std::string what = missing_outcomes(line, coverage.complete(), kind);
            if (what.empty()) continue;
            std::string text(file.text_of(line.number));
            std::ranges::replace(text, '\t', ' ');
            all.push_back({fmt::format("{}:{}", printable(file.name), line.number), std::move(what), printable(text)});
        }
    }
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        for (const analysis::BareFunction& function : binary.functions) {
            const std::string name = printable(disasm::demangle(function.name));
            for (const analysis::BranchCoverage& branch : function.branches) {
                if (!has_miss(branch, kind)) continue;
                all.push_back({fmt::format("{}:{:#x}", printable(file_name(binary.path)), branch.address),
                               missing_outcome(branch, coverage.complete()),
                               name.empty() ? "" : fmt::format("{}+{:#x}", name, branch.offset)});
            }
        }
    }
    return all;
}

std::string lines_not_run(const analysis::FileCoverage& file) {
    std::vector<std::string> runs;
    for (const auto [first, last] : analysis::missed_line_runs(file))
        runs.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    return join(runs, ", ");
}

}  // namespace cstrace::report
