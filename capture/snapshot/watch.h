// Watches a workload on real hardware for the occasions that save a snapshot: a trigger, or a crash.
//
// It has rings of its own, which wake the recorder at once, and whose overflow costs the recording nothing.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/perf/event_set.h"
#include "capture/snapshot/breakpoints.h"
#include "capture/snapshot/crash_listener.h"
#include "capture/snapshot/snapshot_log.h"

namespace cstrace::capture {

class SnapshotWatch {
public:
    static constexpr size_t ring_size = 64 << 10;  // of each of a CPU's two rings

    struct Occasion {
        pid_t crashed = 0;  // a process; 0 for the trigger
        Breakpoints::Firing firing;
    };

    SnapshotWatch(const Snapshot& snapshot, EventTarget target, const topology::CpuSet& cpus, Announce announce);

    // For RunControl::watch().
    std::vector<int> fds();
    // Looks for the trigger's function in what the target has mapped so far. False if it is still wanted.
    bool arm();
    // Empty unless there is a trigger whose function has not been found.
    std::string why_unarmed() const;

    // The first since the last call. Further crashes wait for later calls, and further firings are dropped.
    std::optional<Occasion> next();
    // Drops the firings so far, of which there is no trace.
    void skip_firings();
    // `signal` is the one that killed it, or 0.
    void command_ended(int signal);
    // It may wait a moment for a crash's signal.
    std::string describe(const Occasion& occasion);
    // What the watch may have missed.
    std::vector<std::string> caveats() const;

private:
    struct Process {
        std::string name;
        bool has_crashed = false;
        int signal = 0;
        bool is_described = false;  // without its signal
    };

    void look();
    void take_records();
    void take_record(const perf_event_header& header, Bytes body);
    void take_task_record(const perf_event_header& header, Bytes body);
    void take_crash(const CrashListener::Crash& crash);

    const Snapshot& snapshot_;
    EventTarget target_;
    Announce announce_;
    EventSet events_;
    CrashListener listener_;
    std::optional<Breakpoints> breakpoints_;
    std::map<pid_t, Process> processes_;
    std::deque<pid_t> ended_;  // they stay in `processes_` for a while, as the news of a crash may come later
    std::deque<pid_t> crashed_;
    std::optional<Breakpoints::Firing> firing_;
    bool has_had_children_ = false;
    std::string last_failure_;
};

}  // namespace cstrace::capture
