#pragma once

#include "analysis/input/input_options.h"
#include "decode/sample_profile.h"

namespace cstrace::analysis {

// Drops the samples that fell outside the chosen binaries, and warns of a chosen binary that has none. Throws if no
// sample is left.
void keep_chosen_samples(decode::SampleProfile& profile, const InputOptions& options);

}  // namespace cstrace::analysis
