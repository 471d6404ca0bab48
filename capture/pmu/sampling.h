// `record -e`: samples events instead of tracing.
#pragma once

#include <string>

#include "capture/recording.h"

namespace cstrace::capture {

RecordResult record_samples(const RecordRequest& request, const Sampling& sampling);

// How many samples there are of each event, and how many were lost.
std::string sampling_summary(const RecordRequest& request, const RecordResult& result);

}  // namespace cstrace::capture
