#pragma once

#include <memory>

#include "tracefile/perf/records.h"
#include "tracefile/samples.h"

namespace cstrace::tracefile {

// Makes a second pass over the file whose `timeline` this is, and takes its side-band.
std::shared_ptr<const Samples> read_samples(Trace recording, Timeline& timeline);

}  // namespace cstrace::tracefile
