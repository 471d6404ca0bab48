// Times as the reports show them.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/calls/stack_timer.h"

namespace cstrace::report {

// "812 ns", "12.3 µs", "1.50 s", or a bare number of ticks.
std::string time_text(uint64_t time, analysis::TimeUnit unit);
// As time_text(), but nothing for no time.
std::string time_text_if_any(uint64_t time, analysis::TimeUnit unit);
// "off CPU: system call", or "paused by the recorder".
std::string wait_name(const analysis::Wait& wait);
// A sentence on how far apart the timestamps are.
std::string resolution_text(const analysis::Resolution& resolution);
// Lines that say what the columns of time mean, and how exact they are.
std::string time_legend(const analysis::Resolution& resolution);

}  // namespace cstrace::report
