// `profile`, for a file that holds samples.
#pragma once

#include <string>

#include "cli/trace_options.h"
#include "tracefile/samples.h"

namespace cstrace::cli {

struct SampleReportChoice {
    std::string format;
    std::string annotate;
    size_t top = 0;
};

// Commits `out`, and returns the exit status.
int profile_samples(const tracefile::Samples& samples, const SampleReportChoice& choice, const TraceOptions& options,
                    Output& out);

}  // namespace cstrace::cli
