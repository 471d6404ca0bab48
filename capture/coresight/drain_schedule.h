#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace cstrace::capture {

// Decides when sinks must be emptied. Their fill cannot be read, so it is estimated from how long their CPUs have
// been busy, at a rate that starts from the worst case and follows what each emptying finds. Times are in seconds.
class DrainSchedule {
public:
    struct Sink {
        uint64_t capacity = 0;
        size_t cpus = 1;
    };

    // `dense_rate` is the bytes a second that one CPU gives on the densest code.
    DrainSchedule(const std::vector<Sink>& sinks, double dense_rate);

    // How long it is safe to sleep even if every CPU turns busy. Nothing if the sinks should be emptied now.
    std::optional<double> safe_sleep() const;
    // `other_bytes` is trace that busy time does not explain, such as the recorder's own.
    void account(size_t sink, double busy_time, uint64_t other_bytes);
    void emptied(size_t index, uint64_t bytes, bool wrapped);

private:
    struct Estimate : Sink {
        double rate = 0;
        double least_rate = 0;
        double busy_time = 0;
        double other_bytes = 0;
    };

    std::vector<Estimate> sinks_;
    double dense_rate_;
};

// Times a loop of indirect calls on this CPU, and returns the trace that it would give in a second.
double measure_dense_rate();

}  // namespace cstrace::capture
