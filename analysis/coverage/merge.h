// Makes one decision of the copies that inlining, templates, unrolling and linking leave of it.
#pragma once

#include <vector>

#include "analysis/coverage/tally.h"

namespace cstrace::analysis {

// Fills in the decisions of `line` from those that were `found` on it. Copies that cannot be matched stay apart.
void merge_decisions(std::vector<FoundDecision> found, const std::vector<CoveredBinary>& binaries, CoverageView view,
                     LineCoverage& line);

}  // namespace cstrace::analysis
