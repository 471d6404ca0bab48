#include "capture/pmu/counting.h"

#include <chrono>
#include <cmath>

#include "capture/perf/side_band.h"
#include "capture/pmu/session.h"

namespace cstrace::capture {

std::optional<uint64_t> EventCount::estimate() const {
    if (share_counted == 0) return std::nullopt;
    return share_counted == 1 ? counted : std::llround(static_cast<double>(counted) / share_counted);
}

CountResult count_events(const CountRequest& request) {
    PmuSession session(request, PmuSession::Use::count);
    std::vector<EventSpec> specs = session.specs();
    // Attaching needs to hear of new threads, to tell those that inherited the events from those that were missed.
    if (request.scope.pid()) specs.push_back(side_band_event(session.cpus(), false));
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    EventSet& events = session.open(std::move(specs), request.scope.pid() ? 16 * ::getpagesize() : 0);
    if (request.scope.pid()) events.disable(events.specs().size() - 1);

    CountResult result;
    result.status =
        session.run([] {}, [&] { result.seconds = std::chrono::duration<double>(Clock::now() - start).count(); });
    for (size_t event = 0; event < session.events().size(); ++event) {
        const PmuSession::Reading reading = session.read(event);
        result.counts.push_back({session.events()[event], reading.count, reading.share_counted});
    }
    if (std::optional<std::string> why = session.multiplexing()) result.notes.push_back(std::move(*why));
    return result;
}

std::vector<PmuEvent> available_events() {
    const Host host = read_host("/sys");
    if (const Check check = check_permission(host, {}); check.verdict != Verdict::ok) throw Error(check.message());
    std::vector<PmuEvent> events = known_events("/sys");
    std::erase_if(events, [](const PmuEvent& event) {
        const std::optional<Refusal> refusal = refusal_of(event.attr(), -1);
        return refusal && refusal->code != EOPNOTSUPP;  // which only says that the kernel cannot be left out
    });
    return events;
}

}  // namespace cstrace::capture
