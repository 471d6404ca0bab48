// The threads of a trace, and their address spaces over time, from the side-band.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "decode/memory/address_space.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// A period in which no code of a process is replaced. Code that is only added needs no new epoch, since nothing can
// have run at its addresses before: `space` holds all that the epoch ever maps.
struct MappingEpoch {
    size_t begin = 0;  // the side-band record that starts it
    const AddressSpace* space = nullptr;
    // An exec or an mmap. Generated code changes by plain stores, at moments that the trace does not show.
    bool begins_in_system_call = true;
};

struct Process {
    std::vector<MappingEpoch> epochs;  // never empty
    bool in_workload = true;

    // The epochs that overlap side-band records [begin, end).
    std::span<const MappingEpoch> epochs_during(size_t begin, size_t end) const;
};

// A thread, from its start or its exec up to its next exec.
struct Task {
    Thread thread;
    const Process* process = nullptr;
    size_t first_record = 0;  // the side-band record that made the task; it tells apart tasks that had one ID
};

// Thread-safe once built.
class Processes {
public:
    Processes(const tracefile::Trace& trace, CodeLibrary& library);

    // The task that had this ID before side-band record `end`. A task that the side-band never names has no code.
    const Task& task(int32_t tid, size_t end) const;
    // Stands for whatever runs on one source when the trace names no thread, or only thread 0, which every CPU has.
    const Task& nameless_task(size_t source, int32_t tid) const;

    const Process& process_of(const Thread& thread) const;

    // Whether `gap` is for a user address at which nothing was mapped.
    static bool is_unmapped(const Gap& gap);

    const Process& kernel() const { return kernel_; }
    // Whether a system call replaces code of any process within side-band records [begin, end).
    bool code_changes(size_t begin, size_t end) const;

    // All the code of several epochs.
    struct Union {
        const AddressSpace* space;  // gives an ambiguous-mapping gap where the epochs disagree
        // They do disagree, and only by what system calls did, so a MappingResolver may be able to tell them apart.
        bool resolvable;
    };
    Union unite(std::span<const MappingEpoch> epochs) const;

private:
    struct Builder;
    std::shared_ptr<const RegionHistory> intern(const RegionHistory::Builder& regions) const;
    const AddressSpace* intern(AddressSpace space) const;
    void count_regions(size_t count) const;
    std::pair<AddressSpace, bool> unite_versions(const AddressSpace& first, const AddressSpace& last) const;
    std::pair<AddressSpace, bool> unite_programs(std::span<const MappingEpoch> epochs) const;
    Task& add_task(int32_t pid, int32_t tid, const Process* process, size_t first_record) const;

    Process kernel_;
    const LoadedCode* ambiguous_;
    std::deque<Process> processes_;
    Process unknown_process_;
    const Process* nameless_process_ = &unknown_process_;
    std::unordered_map<int32_t, std::vector<Task*>> tasks_by_id_;
    std::vector<size_t> changes_;  // the side-band records of those system calls

    mutable std::mutex mutex_;  // for the members below, which grow while decoding
    mutable std::deque<Task> tasks_;
    mutable std::map<std::pair<int32_t, size_t>, const Task*> unnamed_tasks_;  // by thread ID and source
    // Equal histories are one, so that the runs of one program share their blocks.
    struct ByValue {
        bool operator()(const std::shared_ptr<const RegionHistory>& one,
                        const std::shared_ptr<const RegionHistory>& other) const {
            return *one < *other;
        }
    };
    mutable std::set<std::shared_ptr<const RegionHistory>, ByValue> histories_;
    mutable std::set<AddressSpace> spaces_;
    mutable size_t regions_held_ = 0;
    mutable std::map<std::pair<const MappingEpoch*, size_t>, Union> unions_;
};

}  // namespace cstrace::decode
