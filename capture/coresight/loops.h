// The four ways to run a recording. Each returns with tracing off and everything written.
#pragma once

#include "capture/coresight/collector.h"
#include "capture/coresight/setup.h"
#include "capture/output/trace_output.h"
#include "capture/process/pause.h"
#include "capture/process/run_control.h"
#include "capture/snapshot/watch.h"

namespace cstrace::capture {

struct TraceRun {
    const Host& host;
    const TraceSetup& setup;
    EventSet& events;
    TraceOutput& output;
    tracefile::PerfWriter& writer;  // the output's
    RunControl& control;
    pid_t workload;  // -1 if every process is wanted
    // Turns tracing on and lets the workload go. A loop calls it once it is ready.
    std::function<void()> begin;
    // Finishes the file with `end`, and clears that. A loop calls it for each part but the last.
    std::function<void()> finish_file;
    const Announce& announce;

    // Filled in by the loop.
    tracefile::RecordingEnd end;
    topology::CpuSet never_started;

    // Call it once the sinks have been emptied, if the output says that a part is due.
    void next_part(TraceCollector& collector);
    // The last step of a loop that has a collector.
    void conclude(TraceCollector& collector);
};

void record_plainly(TraceRun& run);
// `pause` is null if there is nothing to pause.
void record_losslessly(TraceRun& run, Pause* pause, bool dense_options);
void record_strobed(TraceRun& run, const Strobe& strobe);
// It may return before the workload has ended.
void record_snapshots(TraceRun& run, const Snapshot& snapshot, SnapshotWatch& watch);

}  // namespace cstrace::capture
