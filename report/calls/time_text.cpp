#include "report/calls/time_text.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace cstrace::report {

using analysis::TimeUnit;

std::string time_text(uint64_t time, TimeUnit unit) {
    if (unit != TimeUnit::nanoseconds) return with_commas(time);
    if (time < 1000) return fmt::format("{} ns", time);
    constexpr std::array names{"µs", "ms", "s"};
    double value = static_cast<double>(time) / 1000;
    size_t name = 0;
    for (; value >= 999.5 && name + 1 < names.size(); ++name) value /= 1000;
    return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, names[name]);
}

std::string time_text_if_any(uint64_t time, TimeUnit unit) { return time == 0 ? "" : time_text(time, unit); }

std::string wait_name(const analysis::Wait& wait) {
    if (wait.is_pause()) return "paused by the recorder";
    return fmt::format("off CPU: {}{}", wait.cause, wait.overlaps_pause ? ", across a pause" : "");
}

std::string resolution_text(const analysis::Resolution& resolution) {
    if (resolution.usual == 0) return "no two timestamps have only traced code between them, so times are estimates";
    const auto text = [&](uint64_t time) {
        return resolution.unit == TimeUnit::ticks ? counted(time, "tick") : time_text(time, resolution.unit);
    };
    return fmt::format("timestamps are {} apart, and at most {}; a shorter time is an estimate from its instructions",
                       text(resolution.usual), text(resolution.coarsest));
}

std::string time_legend(const analysis::Resolution& resolution) {
    std::string text = "Resolution: " + resolution_text(resolution) + ".\n";
    if (resolution.unit == TimeUnit::ticks)
        text += "Times are in ticks, whose rate the trace does not give; --timestamp-rate HZ does.\n";
    if (resolution.emulated) text += "Times are the emulator's, and take in its translating and the host's load.\n";
    return text + "Time leaves out pauses by the recorder and time off the CPU, which takes in an untraced kernel.\n";
}

}  // namespace cstrace::report
