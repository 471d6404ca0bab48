// Counts events, for `stat`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/pmu/events.h"
#include "capture/request.h"

namespace cstrace::capture {

struct EventCount {
    PmuEvent event;
    uint64_t counted = 0;
    double share_counted = 1;  // of the time; less if it took turns with other events

    // Scaled up to the whole time. Nothing if it never had a turn.
    std::optional<uint64_t> estimate() const;
};

struct CountResult {
    int status = 0;  // as in RecordResult
    double seconds = 0;
    std::vector<EventCount> counts;
    std::vector<std::string> notes;
};

CountResult count_events(const CountRequest& request);

// Those that the kernel accepts on this machine.
std::vector<PmuEvent> available_events();

}  // namespace cstrace::capture
