// The checks that decide whether a coverage run passes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

struct CoverageGates {
    std::optional<double> line;  // the least percentage that passes
    std::optional<double> branch;
    std::optional<double> function;
    std::string regression_baseline;        // the path of the baseline, if losing what it covered is a failure
    std::optional<double> most_uncompared;  // the percentage of what the baseline covered; by default 20
    bool require_complete = false;
};

struct GateFinding {
    enum class Severity : uint8_t { warning, failure };

    Severity severity = Severity::failure;
    std::string message;
};

// Throws if a gate makes no sense, so that a caller can find that out before it records.
void check_gate_options(const CoverageGates& gates);
// The run passes unless a finding is a failure. Gaps in the trace are left to the caller, as for every report.
std::vector<GateFinding> apply_gates(const Coverage& coverage, const CoverageGates& gates);

}  // namespace cstrace::analysis
