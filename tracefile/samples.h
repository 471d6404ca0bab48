// A perf.data that holds samples of events instead of trace.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

// The name in Trace::embedded_code of the text of /proc/kallsyms.
constexpr std::string_view embedded_kallsyms = "[kallsyms]";

struct SampledFrame {
    enum class Space : uint8_t { user, kernel, guest_or_hypervisor };

    uint64_t address = 0;  // for a caller, within its call instruction
    Space space = Space::user;

    auto operator<=>(const SampledFrame&) const = default;
};

// What tells one sample from another.
struct SampledState {
    size_t event = 0;  // into Samples::events
    int32_t pid = -1;
    int32_t tid = -1;
    size_t position = 0;              // how much of the side-band came before it
    std::vector<SampledFrame> stack;  // the innermost first; never empty

    auto operator<=>(const SampledState&) const = default;
};

struct SampleWeight {
    uint64_t samples = 0;
    uint64_t events = 0;  // that they stand for: the sum of their periods

    SampleWeight& operator+=(const SampleWeight& more) {
        samples += more.samples;
        events += more.events;
        return *this;
    }
};

struct Samples {
    Trace recording;  // its origin, side-band, code and losses; it has no fragments
    std::vector<std::string> events;
    std::map<SampledState, SampleWeight> taken;
    uint64_t lost = 0;
    bool throttled = false;  // the kernel paused sampling at times, because samples came too fast
};

using TraceOrSamples = std::variant<Trace, Samples>;

// Throws an Error for a caller that needs trace.
[[noreturn]] void refuse_samples(const Samples& samples);

}  // namespace cstrace::tracefile
