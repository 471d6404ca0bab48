#pragma once

#include <span>

#include "decode/count/counter.h"
#include "decode/profile.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Adds up the counters of all jobs, by binary. The caller fills in Profile::gaps.
Profile make_profile(const tracefile::Trace& trace, std::span<const Counter* const> counters);

}  // namespace cstrace::decode
