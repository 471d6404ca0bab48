#include "analysis/coverage/gates.h"

#include "analysis/review/change.h"
#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

GateFinding::Severity failure_if(bool is_gated) {
    return is_gated ? GateFinding::Severity::failure : GateFinding::Severity::warning;
}

void apply_threshold(std::string_view what, const Ratio& ratio, std::optional<double> gate,
                     std::vector<GateFinding>& findings) {
    constexpr double rounding = 1e-9;
    if (!gate || 100.0 * static_cast<double>(ratio.covered) + rounding >= *gate * static_cast<double>(ratio.total))
        return;
    std::string message = fmt::format("{0} coverage is {1} ({2} of {3}), under the {4}% of --fail-under-{0}", what,
                                      ratio.percent(), with_commas(ratio.covered), with_commas(ratio.total), *gate);
    if (ratio.unmeasured != 0)
        message += fmt::format("; unmeasured: {}, which --ignore-unmeasured leaves out", with_commas(ratio.unmeasured));
    findings.push_back({.message = std::move(message)});
}

void apply_baseline(const Coverage& coverage, const CoverageGates& gates, std::vector<GateFinding>& findings) {
    if (const uint64_t lost = coverage.lost_outcomes.value_or(0); lost != 0) {
        findings.push_back({.message = fmt::format("{} covered {} that this run does not", gates.regression_baseline,
                                                   counted(lost, "branch outcome"))});
    }
    constexpr double usual_limit = 20;
    constexpr uint64_t one_branch = 2;  // may always be edited, however small the project
    const uint64_t uncompared = coverage.uncompared_outcomes;
    const double limit = gates.most_uncompared.value_or(usual_limit);
    if (!gates.most_uncompared && uncompared <= one_branch) return;
    if (100.0 * static_cast<double>(uncompared) <= limit * static_cast<double>(coverage.baseline_outcomes)) return;
    findings.push_back(
        {.message = fmt::format("{} of the {} that {} covered could not be compared, which is over the {}% of "
                                "--max-uncompared, so a regression could go "
                                "unseen. If the code or its build has changed that much, make a new baseline",
                                with_commas(uncompared), counted(coverage.baseline_outcomes, "branch outcome"),
                                gates.regression_baseline, limit)});
}

}  // namespace

void check_gate_options(const CoverageGates& gates) {
    for (const std::optional<double> gate : {gates.line, gates.branch, gates.function, gates.most_uncompared}) {
        if (gate > 100.0) fail("a gate is a percentage, from 0 to 100");
    }
}

std::vector<GateFinding> apply_gates(const Coverage& coverage, const CoverageGates& gates) {
    std::vector<GateFinding> findings;
    const bool gates_regression = !gates.regression_baseline.empty();
    const bool is_gated = gates.line || gates.branch || gates.function || gates_regression;
    if (coverage.filtered) {
        findings.push_back(
            {failure_if(gates.require_complete),
             "an address filter left code out, which now looks as if it never ran; record without --filter"});
    }
    if (!coverage.absent_binaries.empty()) {
        findings.push_back(
            {failure_if(is_gated),
             fmt::format(
                 "the totals leave out {}, which ran and cannot be read; supply it, or choose the others with --binary",
                 join(coverage.absent_binaries, " and "))});
    }
    if (!coverage.uncounted.empty() && is_gated && coverage.unmeasured_policy == UnmeasuredPolicy::not_covered) {
        findings.push_back(
            {.message = fmt::format("no gate can pass while the totals leave out {}; --ignore-unmeasured lets them",
                                    join(coverage.uncounted, " and "))});
    }
    for (const ChangeProblem& problem :
         coverage.change ? change_problems(*coverage.change) : std::vector<ChangeProblem>()) {
        const bool is_ignored =
            problem.kind == ChangeProblem::Kind::unbuilt && coverage.unmeasured_policy == UnmeasuredPolicy::ignored;
        findings.push_back({failure_if(is_gated && !is_ignored), fmt::format("{}; {}", problem.what, problem.remedy)});
    }
    apply_threshold("line", coverage.totals.lines, gates.line, findings);
    apply_threshold("function", coverage.totals.functions, gates.function, findings);
    apply_threshold("branch", coverage.totals.branches, gates.branch, findings);
    if (gates_regression) apply_baseline(coverage, gates, findings);
    return findings;
}

}  // namespace cstrace::analysis
