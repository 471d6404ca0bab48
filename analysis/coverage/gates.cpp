#include "analysis/coverage/gates.h"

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
    findings.push_back(
        {.message = fmt::format("{0} coverage is {1} ({2} of {3}), under the {4}% of --fail-under-{0}", what,
                                ratio.percent(), with_commas(ratio.covered), with_commas(ratio.total), *gate)});
}

}  // namespace

void check_gate_options(const CoverageGates& gates) {
    if (gates.line > 100.0 || gates.branch > 100.0) fail("a gate is a percentage, from 0 to 100");
}

std::vector<GateFinding> apply_gates(const Coverage& coverage, const CoverageGates& gates) {
    std::vector<GateFinding> findings;
    const bool gates_regression = !gates.regression_baseline.empty();
    if (coverage.filtered) {
        findings.push_back(
            {failure_if(gates.require_complete),
             "an address filter left code out, which now looks as if it never ran; record without --filter"});
    }
    if (!coverage.absent_binaries.empty()) {
        findings.push_back(
            {failure_if(gates.line || gates.branch || gates_regression),
             fmt::format(
                 "the totals leave out {}, which ran and cannot be read; supply it, or choose the others with --binary",
                 join(coverage.absent_binaries, " and "))});
    }
    apply_threshold("line", coverage.totals.lines, gates.line, findings);
    apply_threshold("branch", coverage.totals.branches, gates.branch, findings);
    if (const uint64_t lost = coverage.lost_outcomes.value_or(0); gates_regression && lost != 0) {
        findings.push_back({.message = fmt::format("{} covered {} that this run does not", gates.regression_baseline,
                                                   counted(lost, "branch outcome"))});
    }
    return findings;
}

}  // namespace cstrace::analysis
