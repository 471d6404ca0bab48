// What the next part of a recording must be told before it can be decoded alone.
//
// Old records are boiled down to the processes that exist, with their threads and mappings, so this does not grow with
// the length of the run. Recent ones are kept as they are, since trace from before them may still be on its way.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tracefile/perf_writer.h"

namespace cstrace::tracefile {

class LiveSideBand {
public:
    // `workload` is as in RecordingStart.
    explicit LiveSideBand(std::vector<int32_t> workload);

    // Any whole record. Those of the kernel must end in the thread, the time, the CPU and the event's ID.
    void add(Bytes record);
    void add_exit(const SampleId& thread);
    // Boils down the records that no trace still to come can be older than.
    void settle(uint64_t oldest_trace);

    // The workload's processes as of the last settle(). Empty only if the workload was.
    std::vector<int32_t> workload() const;
    void replay(PerfWriter& writer) const;

private:
    struct Recent {
        SampleId sample_id;
        std::string record;  // empty for add_exit()
    };
    struct Mapped {
        uint64_t end = 0;
        uint64_t order = 0;
        std::shared_ptr<const std::string> record;  // a child shares its parent's
    };
    struct Process {
        std::map<int32_t, std::string> names;      // by thread
        std::multimap<uint64_t, Mapped> mappings;  // by start
        bool in_workload = false;
    };

    void apply(Recent& recent);
    void apply_fork(Bytes body);
    void apply_mapping(std::string record);
    void end_thread(int32_t pid, int32_t tid);
    static void replay_process(int32_t pid, const Process& process, PerfWriter& writer);

    std::vector<int32_t> first_workload_;
    std::map<int32_t, Process> processes_;
    std::string lasting_;  // the kernel's mappings and the CPUs' trace IDs
    std::vector<Recent> recent_;
    std::map<int, SampleId> tracing_;  // by CPU: the start of the fragment that it is making
    uint64_t mapping_count_ = 0;
    uint64_t latest_time_ = 0;
};

}  // namespace cstrace::tracefile
