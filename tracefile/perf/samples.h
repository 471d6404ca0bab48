#pragma once

#include "tracefile/perf/records.h"
#include "tracefile/samples.h"

namespace cstrace::tracefile {

// Makes a second pass over the file whose `records` this is, and takes its side-band.
Samples read_samples(Trace recording, OrderedRecords& records);

}  // namespace cstrace::tracefile
