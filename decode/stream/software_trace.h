// Recognises the trace of an ITM or an STM. Both can share a sink with trace units, and hold no instructions.
#pragma once

#include <optional>
#include <string_view>

#include "base/bytes.h"

namespace cstrace::decode {

// "ITM" or "STM", if `stream` is the bytes of one. Too few bytes to tell by are neither.
std::optional<std::string_view> software_trace_name(Bytes stream);

}  // namespace cstrace::decode
