#pragma once

#include <functional>

#include "decode/decoder.h"
#include "decode/memory/traced_system.h"

namespace cstrace::decode {

// Decoder::walk.
Outcome walk_in_order(const TracedSystem& system, const DecodeOptions& options, PathListener& listener);

}  // namespace cstrace::decode
