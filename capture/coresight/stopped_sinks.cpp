#include "capture/coresight/stopped_sinks.h"

#include <algorithm>

namespace cstrace::capture {

void StoppedSinks::add(std::vector<Event> events) {
    // The kernel reports a switch only once it has started the trace unit, and lets go of a sink after the AUX record.
    constexpr uint64_t longest_start = 100'000;  // in nanoseconds
    std::ranges::stable_sort(events, {}, &Event::time);
    for (const Event& event : events) {
        Sink& sink = sinks_[event.sink];
        const Event& copy = sink.last_copy;
        switch (event.kind) {
        case Event::Kind::switch_in:
            sink.users.insert(event.cpu);
            sink.is_suspect |= event.cpu != copy.cpu && event.tid != copy.tid && event.time < copy.time + longest_start;
            break;
        case Event::Kind::switch_out: sink.users.erase(event.cpu); break;
        case Event::Kind::copy:
            sink.is_suspect = sink.users.size() > sink.users.count(event.cpu);
            sink.last_copy = event;
            break;
        }
    }
}

std::set<size_t> StoppedSinks::suspects() const {
    std::set<size_t> suspects;
    for (const auto& [index, sink] : sinks_) {
        if (sink.is_suspect && !sink.users.empty()) suspects.insert(index);
    }
    return suspects;
}

}  // namespace cstrace::capture
