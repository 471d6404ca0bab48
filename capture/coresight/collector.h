#pragma once

#include <map>
#include <set>
#include <vector>

#include "capture/coresight/fragments.h"
#include "capture/coresight/setup.h"
#include "capture/jit/anonymous_code.h"
#include "capture/perf/side_band.h"

namespace cstrace::capture {

// Moves records and trace from the rings to the file, and follows from the records what each CPU and sink is doing.
// The trace event is the first of the set.
class TraceCollector {
public:
    struct Sink {
        size_t device = 0;
        std::vector<int> cpus;
        // These three are for the caller to reset.
        uint64_t delivered = 0;  // of the AUX rings, with the padding
        uint64_t padding = 0;    // between a TRBE's fragments
        bool wrapped = false;
    };

    // `workload` is -1 if every process is wanted.
    TraceCollector(EventSet& events, const TraceSetup& setup, tracefile::PerfWriter& writer, pid_t workload);

    // Reads the new records. It makes no system call, since the recorder's own code may be filling a sink.
    void look();
    // Looks, and writes everything out.
    void drain() { drain(false); }
    // The same, but trace stays in its ring until its AUX record has come, so that the file can end here.
    void drain_whole_fragments() { drain(true); }
    // After a file's last drain. Returns the build IDs of the files that were mapped.
    std::vector<tracefile::BuildId> write_code();
    // Empties a CPU's rings into memory, which never waits for the disk. The next drain() writes that out.
    void set_aside(int number);
    uint64_t bytes_set_aside() const { return bytes_set_aside_; }
    // As set_aside(), but the new fragments that the recorder itself made are dropped.
    void discard_own_trace(int number);

    void start(const Sink& sink) const { events_.enable(0, {sink.cpus.begin(), sink.cpus.end()}); }
    // The last CPU to stop copies the sink out.
    void stop(const Sink& sink) const { events_.disable(0, {sink.cpus.begin(), sink.cpus.end()}); }
    // Empties a sink that one CPU has to itself, with no moment at which that CPU runs untraced.
    void flush(int cpu);
    // The kernel disables an event that loses trace, at once or some time later, so call this after each drain.
    void restart_after_losses();

    std::vector<Sink>& sinks() { return sinks_; }
    // How many of the sink's CPUs ran traced code since the last call.
    size_t busy_cpus(const Sink& sink);
    // The processes of the workload that were on the CPU at any moment since the last call. -1 stands for lost records.
    std::set<pid_t> take_recent_processes(int number);
    pid_t running_on(int cpu) const { return cpus_[cpu].running; }
    // With CPU-wide events, also every other process that has started since.
    const std::set<pid_t>& processes() const { return processes_; }
    // Those that gave an empty, truncated fragment and never any trace.
    topology::CpuSet never_started() const;

private:
    struct CpuState {
        pid_t running = 0;      // the traced thread that is on it, other than the recorder's
        bool was_busy = false;  // at any moment since busy_cpus() last looked
        pid_t process = 0;      // that thread's, if it is of the workload
        std::set<pid_t> recent_processes;
        bool switched_out = false;
        size_t scanned = 0;
        size_t sink = SIZE_MAX;
        uint64_t announced_until = 0;  // the end of its last fragment
        std::optional<tracefile::SampleId> copied_in_mid_run;
    };
    struct SavedTrace {
        tracefile::AuxPosition position;
        std::vector<uint8_t> bytes;
    };

    void drain(bool whole_fragments);
    void look_at(int number, EventSet::Cpu& cpu);
    void scan(int number, const perf_event_header& header, Bytes body);
    void scan_fragment(int number, const AuxRecord& aux);
    void save(int cpu, uint64_t from, uint64_t to);
    void write_records_of(int cpu);

    EventSet& events_;
    const TraceSetup& setup_;
    tracefile::PerfWriter& writer_;
    pid_t recorder_;
    bool wants_every_process_;
    std::vector<CpuState> cpus_;  // by number
    std::vector<Sink> sinks_;
    std::set<pid_t> processes_;
    BuildIds build_ids_;
    AnonymousCode anonymous_code_;
    std::vector<SavedTrace> set_aside_;
    uint64_t bytes_set_aside_ = 0;
    topology::CpuSet stalled_;  // their AUX rings have filled since the last restart
    topology::CpuSet ever_stalled_;
    topology::CpuSet refused_;
    topology::CpuSet started_;
};

}  // namespace cstrace::capture
