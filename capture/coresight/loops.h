// The three ways to run a recording. Each returns with tracing off and everything written.
#pragma once

#include "capture/coresight/collector.h"
#include "capture/coresight/setup.h"
#include "capture/process/pause.h"
#include "capture/process/run_control.h"

namespace cstrace::capture {

struct TraceRun {
    const Host& host;
    const TraceSetup& setup;
    EventSet& events;
    tracefile::PerfWriter& writer;
    RunControl& control;
    pid_t workload;  // -1 if every process is wanted
    // Turns tracing on and lets the workload go. A loop calls it once it is ready.
    std::function<void()> begin;
    const std::function<void(const std::string&)>& announce;

    // Filled in by the loop.
    tracefile::RecordingEnd end;
    topology::CpuSet never_started;
};

void record_plainly(TraceRun& run);
// `pause` is null if there is nothing to pause.
void record_losslessly(TraceRun& run, Pause* pause, bool dense_options);
void record_snapshots(TraceRun& run);

}  // namespace cstrace::capture
