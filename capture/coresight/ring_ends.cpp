#include "capture/coresight/ring_ends.h"

#include <chrono>

namespace cstrace::capture {
namespace {

// It gives up if trace does not come. The kernel then flags whatever the workload loses at the end.
void make_trace_until(const Ring& ring, uint64_t position) {
    using Clock = std::chrono::steady_clock;
    void (*volatile const callee)() = [] {};  // indirect branches give the most trace
    const Clock::time_point limit = Clock::now() + std::chrono::seconds(1);
    for (unsigned calls = 1; ring.trace_head() < position; ++calls) {
        callee();
        if (calls % 4096 == 0 && Clock::now() > limit) return;
    }
}

}  // namespace

RingEnds::RingEnds(const Host& host, const TraceSetup& setup, EventSet& events, TraceCollector& collector)
    : events_(events), collector_(collector) {
    const EventSpec bare = bare_trace_event(host, setup.plan.traced);
    for (const KernelEvent* event : events.events(0)) {
        const int cpu = event->cpu();
        if (!setup.trbe_cpus.contains(cpu) || !fillers_.try_emplace(cpu, event).second || setup.needs.cpu_wide)
            continue;
        perf_event_attr attr = bare.attr;
        attr.size = sizeof attr;
        attr.disabled = 1;
        bare.prepare(attr, cpu, false);
        const KernelEvent& own = own_events_.try_emplace(cpu, attr, 0, cpu).first->second;
        own.redirect_to(*event);
        fillers_[cpu] = &own;
    }
}

bool RingEnds::is_near(int cpu) const {
    if (!fillers_.contains(cpu)) return false;
    // Under the workarounds for the Neoverse N2, each start takes a new page and the last page is never used.
    const uint64_t margin = 4 * static_cast<uint64_t>(::getpagesize());
    const Ring& ring = events_.cpus().at(cpu).ring;
    return ring.trace_size() - ring.trace_head() % ring.trace_size() < capacity(ring.trace_size()) + margin;
}

void RingEnds::pass(int cpu) {
    collector_.set_aside(cpu);  // our arrival may have ended one more fragment of the workload's
    if (!is_near(cpu)) return;
    const Ring& ring = events_.cpus().at(cpu).ring;
    const uint64_t end = (ring.trace_head() / ring.trace_size() + 1) * ring.trace_size();
    fillers_.at(cpu)->enable();
    make_trace_until(ring, end);
    fillers_.at(cpu)->disable();
    collector_.discard_own_trace(cpu);
}

}  // namespace cstrace::capture
