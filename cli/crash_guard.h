#pragma once

namespace cstrace::cli {

// Damaged trace can crash OpenCSD. From now on that costs the piece, as a gap.
// A crash anywhere else is our own fault, and still ends in a signal.
void guard_against_opencsd_crashes();

}  // namespace cstrace::cli
