#pragma once

#include "decode/decoder.h"
#include "decode/memory/traced_system.h"

namespace cstrace::decode {

// Decoder::verify.
void compare_engines(const Machine& machine, const DecodeOptions& options);

}  // namespace cstrace::decode
