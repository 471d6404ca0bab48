// Gets a TRBE past the end of its AUX ring with no loss.
//
// A TRBE stops at the ring's end, in mid-packet, and trace is discarded until the driver has restarted it at the other
// end. No setting avoids that. So when a ring is near its end, the recorder moves to that CPU, traces a loop of its
// own into the rest of the ring, and throws that trace away.
#pragma once

#include <map>

#include "capture/coresight/collector.h"
#include "capture/coresight/setup.h"

namespace cstrace::capture {

class RingEnds {
public:
    // The calling thread must be the one that later calls pass().
    RingEnds(const Host& host, const TraceSetup& setup, EventSet& events, TraceCollector& collector);

    // The most that a CPU may write between two chances to pass the end.
    static uint64_t capacity(uint64_t ring_size) { return ring_size / 3; }

    // Whether the CPU has a TRBE, with less than capacity() left before the end.
    bool is_near(int cpu) const;
    // Call it on that CPU. A CPU-wide event must be off, and is left off.
    void pass(int cpu);

private:
    EventSet& events_;
    TraceCollector& collector_;
    std::map<int, KernelEvent> own_events_;      // on the recorder's thread, beside events that follow the workload
    std::map<int, const KernelEvent*> fillers_;  // for each CPU with a TRBE, an event that traces the recorder
};

}  // namespace cstrace::capture
