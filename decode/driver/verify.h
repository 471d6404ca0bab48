#pragma once

#include "decode/decoder.h"
#include "decode/memory/traced_system.h"

namespace cstrace::decode {

// Decoder::verify.
std::vector<std::string> compare_engines(const TracedSystem& system, const DecodeOptions& options);

}  // namespace cstrace::decode
