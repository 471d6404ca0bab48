#include "capture/jit/clock_pair.h"

#include <chrono>

namespace cstrace::capture {
namespace {

std::optional<uint64_t> read_system_counter() {
#ifdef __aarch64__
    uint64_t ticks = 0;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return std::nullopt;
#endif
}

}  // namespace

// The counter is read on both sides of the other clock, and the closest of a few tries is kept, in case an interrupt
// comes between.
std::optional<tracefile::ClockPair> read_clock_pair(const tracefile::Clock& clock) {
    constexpr int tries = 5;
    std::optional<tracefile::ClockPair> best;
    uint64_t least_ticks = UINT64_MAX;
    for (int i = 0; i < tries; ++i) {
        const std::optional<uint64_t> before = read_system_counter();
        const std::chrono::nanoseconds monotonic = std::chrono::steady_clock::now().time_since_epoch();
        const std::optional<uint64_t> after = read_system_counter();
        if (!before || !after || *after - *before >= least_ticks) continue;
        least_ticks = *after - *before;
        best = {clock.nanoseconds(*before + least_ticks / 2), static_cast<uint64_t>(monotonic.count())};
    }
    return best;
}

}  // namespace cstrace::capture
