#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "capture/request.h"

namespace cstrace::capture {

// "50us", "1.5 ms", "2s". Nothing without a unit, or unless it is from a nanosecond to a day.
std::optional<Duration> parse_duration(std::string_view text);
// "850 ns", "1.25 ms"
std::string duration_text(Duration duration);

}  // namespace cstrace::capture
