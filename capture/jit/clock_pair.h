#pragma once

#include <optional>

#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// The present moment by the clock of perf's records and by that of a jitdump. `clock` converts the system counter to
// the first. Nothing unless this is an AArch64 machine.
std::optional<tracefile::ClockPair> read_clock_pair(const tracefile::Clock& clock);

}  // namespace cstrace::capture
