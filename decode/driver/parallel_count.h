#pragma once

#include "decode/decoder.h"
#include "decode/memory/traced_system.h"

namespace cstrace::decode {

// Decoder::count.
Profile count_in_parallel(const TracedSystem& system, const DecodeOptions& options, Outcome& outcome);

}  // namespace cstrace::decode
