#pragma once

#include <string>

#include "tracefile/gap.h"

namespace cstrace::analysis {

// What to do about the gaps of that cause.
std::string_view remedy_for_gaps(tracefile::GapCause cause, const tracefile::GapCounts& gaps);

// The most frequent few gaps of each cause, then the remedy, for the end of a message. Each line starts with a newline.
std::string describe_gaps(const tracefile::GapCounts& gaps);
// The same for a file of samples, whose gaps have other remedies.
std::string describe_sample_gaps(const tracefile::GapCounts& gaps);

}  // namespace cstrace::analysis
