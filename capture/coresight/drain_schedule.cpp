#include "capture/coresight/drain_schedule.h"

#include <algorithm>
#include <chrono>

namespace cstrace::capture {
namespace {

// The rest of the sink absorbs a late wake-up, the time that stopping takes, and an estimate that is too low.
constexpr double planned_fill = 0.4;

void do_nothing() {}

}  // namespace

DrainSchedule::DrainSchedule(const std::vector<Sink>& sinks, double dense_rate) : dense_rate_(dense_rate) {
    // A quiet phase says little about the next, so the rate never falls so far that dense code would wrap a sink.
    for (const Sink& sink : sinks) sinks_.push_back({sink, dense_rate, dense_rate / 2});
}

std::optional<double> DrainSchedule::safe_sleep() const {
    constexpr double shortest = 20e-6;  // any less, and the workload would not get to run
    double sleep = 0.1;
    for (const Estimate& sink : sinks_) {
        const double budget = planned_fill * static_cast<double>(sink.capacity);
        const double room = budget - sink.busy_time * sink.rate - sink.other_bytes;
        if (room < 0.3 * budget) return std::nullopt;
        sleep = std::min(sleep, room / (sink.rate * static_cast<double>(sink.cpus)));
    }
    return std::max(sleep, shortest);
}

void DrainSchedule::account(size_t sink, double busy_time, uint64_t other_bytes) {
    sinks_[sink].busy_time += busy_time;
    sinks_[sink].other_bytes += static_cast<double>(other_bytes);
}

void DrainSchedule::emptied(size_t index, uint64_t bytes, bool wrapped) {
    Estimate& sink = sinks_[index];
    const double fill = static_cast<double>(bytes) / static_cast<double>(sink.capacity);
    if (wrapped) {
        sink.rate *= 4;
    } else if (fill > planned_fill) {
        sink.rate *= fill / planned_fill;
    } else if (sink.busy_time > 0) {
        sink.rate *= 0.98;
    }
    if (fill > planned_fill / 2 && sink.busy_time > 0) {
        const double observed = (static_cast<double>(bytes) - sink.other_bytes) / sink.busy_time;
        sink.least_rate = std::max(sink.least_rate, std::min(observed, 2 * dense_rate_));
    }
    sink.rate = std::clamp(sink.rate, sink.least_rate, 16 * dense_rate_);
    sink.busy_time = 0;
    sink.other_bytes = 0;
}

double measure_dense_rate() {
    constexpr int calls = 5000;
    constexpr double bytes_per_call = 5;  // two short addresses and their atoms, framed
    constexpr double bus_rate = 1e9;      // a trace bus of 32 bits carries no more, however fast the core is
    void (*volatile const callee)() = do_nothing;
    std::chrono::duration<double> fastest(1);
    for (int attempt = 0; attempt < 10; ++attempt) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < calls; ++i) callee();
        fastest = std::min<std::chrono::duration<double>>(fastest, std::chrono::steady_clock::now() - start);
    }
    return calls * bytes_per_call / std::max(fastest.count(), calls * bytes_per_call / bus_rate);
}

}  // namespace cstrace::capture
