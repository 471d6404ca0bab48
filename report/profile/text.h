#pragma once

#include <cstddef>

#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

// Says how many instructions the counts cover, and whether they are emulated, filtered or incomplete.
void write_profile_summary(const decode::Profile& profile, Output& out);

// Where the instructions went. No table has more than `top` rows; 0 sets no limit.
void write_profile_text(const decode::Profile& profile, size_t top, Output& out);

}  // namespace cstrace::report
