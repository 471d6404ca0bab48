// What sampling and counting have in common: choosing events that work here, and running them on a target.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "capture/checks.h"
#include "capture/pmu/events.h"
#include "capture/process/scheduling.h"
#include "capture/process/workload.h"
#include "capture/request.h"

namespace cstrace::capture {

class PmuSession {
public:
    enum class Use : uint8_t { count, sample };

    // Throws, with the cause, unless every event can be had. Only cycles has a stand-in: the timer.
    PmuSession(const CountRequest& request, Use use);

    const Host& host() const { return host_; }
    const EventTarget& target() const { return target_; }
    const topology::CpuSet& cpus() const { return cpus_; }
    const std::vector<PmuEvent>& events() const { return events_; }
    // One for each of events(), for the caller to complete.
    std::vector<EventSpec> specs() const { return specs_; }

    // `specs` starts with specs(), and may go on with more.
    EventSet& open(std::vector<EventSpec> specs, size_t ring_size);
    // Calls `started` once the workload runs, and `drain` when the rings fill. Returns the workload's exit status.
    int run(const std::function<void()>& started, const std::function<void()>& drain);

    struct Reading {
        uint64_t count = 0;
        double share_counted = 1;  // of the workload's time; less if the event had to take turns
        uint64_t lost = 0;         // samples; needs PERF_FORMAT_LOST
    };
    // Of one of events(), after run().
    Reading read(size_t event) const;
    // Why, if any event had to take turns.
    std::optional<std::string> multiplexing() const;

private:
    void add_event(PmuEvent event, Use use);
    void add_usual_events();
    [[noreturn]] void fail_refused(const PmuEvent& event, const Refusal& refusal) const;

    CountRequest request_;
    Host host_;
    std::vector<PmuEvent> known_;
    Needs needs_;
    EventTarget target_;
    topology::CpuSet cpus_;
    std::vector<PmuEvent> events_;
    std::vector<EventSpec> specs_;
    std::optional<Workload> workload_;
    std::optional<ScopedAffinity> affinity_;
    std::optional<EventSet> set_;
};

}  // namespace cstrace::capture
