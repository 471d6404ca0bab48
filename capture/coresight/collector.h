#pragma once

#include <map>
#include <set>
#include <vector>

#include "capture/perf/event_set.h"
#include "capture/perf/side_band.h"
#include "topology/plan.h"

namespace cstrace::capture {

// Moves records and trace from the rings to the file, and follows from the records what each CPU and sink is doing.
// The trace event is the first of the set.
class TraceCollector {
public:
    struct Sink {
        size_t device = 0;
        std::vector<int> cpus;
        uint64_t delivered = 0;  // these two are for the caller to reset
        bool wrapped = false;
    };

    TraceCollector(EventSet& events, const topology::Plan& plan, tracefile::PerfWriter& writer, pid_t workload);

    // Reads the new records. It makes no system call, since the recorder's own code may be filling a sink.
    void look();
    // Looks, and writes everything out.
    void drain();

    void start(const Sink& sink) const;
    // The last CPU to stop copies the sink out.
    void stop(const Sink& sink) const;
    // Empties a sink that one CPU has to itself, with no moment at which that CPU runs untraced.
    void flush(int cpu);

    std::vector<Sink>& sinks() { return sinks_; }
    // How many of the sink's CPUs ran traced code since the last call.
    size_t busy_cpus(const Sink& sink);
    pid_t running_on(int cpu) const { return cpus_[cpu].running; }
    // Meaningful only if the events follow the workload.
    const std::set<pid_t>& processes() const { return processes_; }
    // The kernel disables an event that loses trace, so from then on it must be enabled after each drain.
    bool saw_truncation() const { return saw_truncation_; }
    // Those that gave an empty, truncated fragment and never any trace.
    topology::CpuSet never_started() const;

    const BuildIds& build_ids() const { return build_ids_; }

private:
    struct CpuState {
        pid_t running = 0;      // the traced thread that is on it, other than the recorder
        bool was_busy = false;  // at any moment since busy_cpus() last looked
        size_t scanned = 0;
        size_t sink = SIZE_MAX;
        std::optional<tracefile::SampleId> copied_in_mid_run;
        bool switched_out = false;
    };

    void scan(int number, const perf_event_header& header, Bytes body);
    void write_records_of(int cpu);
    template <typename Action>
    void for_events_on(int cpu, Action action) const;

    EventSet& events_;
    tracefile::PerfWriter& writer_;
    pid_t recorder_;
    std::vector<CpuState> cpus_;  // by number
    std::vector<Sink> sinks_;
    std::set<pid_t> processes_;
    BuildIds build_ids_;
    bool saw_truncation_ = false;
    topology::CpuSet refused_;
    topology::CpuSet started_;
};

}  // namespace cstrace::capture
