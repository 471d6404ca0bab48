#include "analysis/coverage/misses.h"

#include <algorithm>
#include <map>

namespace cstrace::analysis {

bool is_miss(const Outcome& outcome, MissKind kind) {
    if (kind == MissKind::lost) return outcome.lost;
    return kind == MissKind::missed ? outcome.hits.missed() : outcome.hits.unmeasured();
}

bool has_miss(const Decision& decision, MissKind kind) {
    return std::ranges::any_of(decision.outcomes, [&](const Outcome& outcome) { return is_miss(outcome, kind); });
}

std::vector<LineRun> missed_line_runs(const std::vector<LineCoverage>& lines, UnmeasuredCause cause) {
    const auto is_listed = [&](const LineCoverage& line) { return !line.hits.covered() && line.hits.cause == cause; };
    std::vector<LineRun> runs;
    for (auto end = lines.begin();;) {
        const auto first = std::find_if(end, lines.end(), is_listed);
        if (first == lines.end()) return runs;
        end = std::find_if_not(first, lines.end(), is_listed);
        runs.push_back({first->number, end[-1].number});
    }
}

std::vector<UnmeasuredTotal> unmeasured_totals(const Coverage& coverage) {
    std::map<UnmeasuredCause, UnmeasuredTotal> by_cause;
    const auto count = [&](const Hits& hits, uint64_t UnmeasuredTotal::*what) {
        if (hits.unmeasured()) ++(by_cause.try_emplace(hits.cause, UnmeasuredTotal{hits.cause}).first->second.*what);
    };
    const auto count_outcomes = [&](const std::vector<Decision>& decisions) {
        for (const Decision& decision : decisions) {
            for (const Outcome& outcome : decision.outcomes) count(outcome.hits, &UnmeasuredTotal::outcomes);
        }
    };
    for (const FileCoverage& file : coverage.files) {
        for (const FunctionCoverage& function : file.functions) count(function.calls, &UnmeasuredTotal::functions);
        for (const LineCoverage& line : file.lines) {
            count(line.hits, &UnmeasuredTotal::lines);
            count_outcomes(line.decisions);
        }
    }
    for (const CoveredBinary& binary : coverage.binaries) {
        for (const BareFunction& function : binary.functions) count_outcomes(function.decisions);
    }
    std::vector<UnmeasuredTotal> totals;
    totals.reserve(by_cause.size());
    for (const auto& [cause, total] : by_cause) totals.push_back(total);
    return totals;
}

}  // namespace cstrace::analysis
