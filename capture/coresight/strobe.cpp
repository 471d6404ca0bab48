// Recording that traces a window in each period. Between windows, the trace units are off and cost nothing.
#include <random>

#include "capture/coresight/loops.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

// False if the recording is over first.
bool drain_for(Duration time, TraceRun& run, TraceCollector& collector) {
    const RunControl::Clock::time_point end = RunControl::Clock::now() + time;
    while (run.control.wait(time)) {
        time = end - RunControl::Clock::now();
        if (time <= Duration::zero()) return true;
        collector.drain();
    }
    return false;
}

}  // namespace

void record_strobed(TraceRun& run, const Strobe& strobe) {
    TraceCollector collector(run.events, run.setup, run.writer, run.workload);
    // The pauses vary, or a workload with a period of its own would always be seen at the same point in it.
    const int64_t pause = (strobe.period - strobe.on).count();
    std::uniform_int_distribution<int64_t> pauses(pause / 2, pause + pause / 2);
    std::minstd_rand random(RunControl::Clock::now().time_since_epoch().count());

    run.control.watch(run.events.fds());
    const ScopedRealTime real_time;
    run.begin();
    while (drain_for(strobe.on, run, collector)) {
        const RunControl::Clock::time_point next = RunControl::Clock::now() + Duration(pauses(random));
        run.events.disable(0);
        collector.drain();
        if (run.output.is_part_due()) run.next_part(collector);
        if (!drain_for(next - RunControl::Clock::now(), run, collector)) break;
        run.events.enable(0);
    }
    run.events.disable(0);
    run.conclude(collector);
}

}  // namespace cstrace::capture
