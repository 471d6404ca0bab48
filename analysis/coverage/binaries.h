// Chooses the binaries that a coverage report takes in.
#pragma once

#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

bool has_source_lines(const disasm::Image& image);

// Of those that ran. Notes in `coverage` those that belong in the report and cannot be counted. Throws if none is left.
std::vector<const decode::BinaryProfile*> choose_binaries(const decode::Profile& profile,
                                                          const CoverageOptions& options, Coverage& coverage);

// CoverageOptions::objects, with no counts, but for the builds that are `chosen` already. Throws if one cannot be read.
std::vector<decode::BinaryProfile> open_objects(const CoverageOptions& options,
                                                const std::vector<const decode::BinaryProfile*>& chosen);

}  // namespace cstrace::analysis
