#pragma once

#include <chrono>
#include <cstdint>

namespace cstrace::cli {

// Draws on standard error, if that is a terminal, once the work has taken half a second.
class ProgressBar {
public:
    ProgressBar() = default;
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar() { erase(); }

    // Work starts with `done` at 0, and the bar goes away when it reaches `total`.
    void update(uint64_t done, uint64_t total);
    void erase();

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point start_;
    Clock::time_point next_drawing_;
    bool drawn_ = false;
};

}  // namespace cstrace::cli
