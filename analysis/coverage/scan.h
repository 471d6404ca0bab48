// Finds what there is to cover in one binary, and how often it ran.
#pragma once

#include <cstdint>

#include "analysis/coverage/coverage.h"
#include "analysis/coverage/sources.h"

namespace cstrace::analysis {

struct BinaryScan {
    const decode::BinaryProfile& profile;
    const CoveredBinary& binary;
    uint32_t index;
    const CoverageOptions& options;
};

// Adds the functions, lines and branches of a binary with debug information to the files that they come from.
void tally_sources(const BinaryScan& scan, CoverageSources& sources);

std::vector<BareFunction> find_bare_functions(const BinaryScan& scan);

}  // namespace cstrace::analysis
