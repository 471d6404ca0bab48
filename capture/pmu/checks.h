// From evidence about the PMU to a cause and a fix.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/checks.h"
#include "capture/pmu/events.h"
#include "capture/pmu/probe.h"

namespace cstrace::capture {

constexpr uint64_t default_samples_a_second = 4000;

// For `doctor`. None is a failure, since trace needs no PMU and the timer can stand in for it.
std::vector<Check> diagnose_pmu(const PmuEvidence& evidence);

// The first thing that keeps the PMU from sampling, if anything does.
std::optional<Check> pmu_problem(const PmuEvidence& evidence);

// Why `events` hardware events were not all counted all the time.
std::string explain_multiplexing(size_t events, const PmuEvidence& evidence);

// Why an event that happened `count` times has too few samples to trust; nothing if it has enough.
std::optional<std::string> explain_few_samples(const PmuEvent& event, uint64_t count, uint64_t samples);

}  // namespace cstrace::capture
