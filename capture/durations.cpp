#include "capture/durations.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace cstrace::capture {
namespace {

constexpr std::array<std::pair<std::string_view, double>, 5> time_units{
    {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"µs", 1e3}, {"ns", 1}}};

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
    constexpr double day = 86400e9;
    text = trim(text);
    double number = 0;
    const char* unit_start = std::from_chars(text.begin(), text.end(), number).ptr;
    const std::string typed = lower_case(trim({unit_start, text.end()}));
    for (const auto& [unit, size] : time_units) {
        if (typed == unit && number * size >= 1 && number * size <= day) return Duration(std::llround(number * size));
    }
    return std::nullopt;
}

std::string duration_text(Duration duration) {
    const auto nanoseconds = static_cast<double>(duration.count());
    for (const auto& [unit, size] : time_units) {
        if (nanoseconds >= size) return fmt::format("{:.4g} {}", nanoseconds / size, unit);
    }
    return "0 ns";
}

}  // namespace cstrace::capture
