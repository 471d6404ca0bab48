// Finds what there is to cover in one binary, and how often it ran.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/scan/measured_code.h"
#include "analysis/coverage/sources.h"

namespace cstrace::analysis {

// Adds the functions, lines and decisions of a binary with debug information to the files that they come from.
void tally_sources(const BinaryScan& scan, CoverageSources& sources, std::vector<std::string>& warnings);

std::vector<BareFunction> find_bare_functions(const BinaryScan& scan);

}  // namespace cstrace::analysis
