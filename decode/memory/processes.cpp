#include "decode/memory/processes.h"

#include <algorithm>

#include "base/error.h"

namespace cstrace::decode {
namespace {

constexpr size_t most_regions = 10'000'000;
constexpr size_t every_source = SIZE_MAX;

const Gap unmapped_user{GapCause::missing_code, "[unmapped]", "the recording maps no file at those addresses"};
const Gap unmapped_kernel{GapCause::missing_code, "[unmapped kernel code]",
                          "the recording maps nothing there: an entry trampoline, BPF or a module loaded later"};
const Gap no_process{GapCause::unknown_thread, "user code", "the recording does not say whose it is"};

}  // namespace

// Follows the side-band record by record, keeping the present address space of each live process.
struct Processes::Builder {
    struct LiveProcess {
        Process* process;
        AddressSpace space;
    };

    Processes& self;
    CodeLibrary& library;
    const std::vector<int32_t>& workload;
    std::map<int32_t, LiveProcess> live;
    size_t now = 0;

    void close_epoch(LiveProcess& entry) { entry.process->epochs.back().space = self.intern(entry.space); }

    void start_epoch(LiveProcess& entry) {
        if (entry.space.regions().empty()) return;
        close_epoch(entry);
        entry.process->epochs.push_back({now});
        self.changes_.push_back(now);
    }

    LiveProcess& start_process(int32_t pid, const AddressSpace& space, bool parent_in_workload) {
        if (const auto old = live.find(pid); old != live.end()) close_epoch(old->second);
        const bool in_workload = parent_in_workload || workload.empty() || std::ranges::count(workload, pid) != 0;
        Process& process = self.processes_.emplace_back(Process{{MappingEpoch{}}, in_workload});
        self.intern(space);  // counts the copy against the limit
        return live.insert_or_assign(pid, LiveProcess{&process, space}).first->second;
    }

    LiveProcess& process(int32_t pid) {
        const auto found = live.find(pid);
        return found != live.end() ? found->second : start_process(pid, AddressSpace(unmapped_user), false);
    }

    Task& start_task(int32_t pid, int32_t tid) {
        return *self.tasks_by_id_[tid].emplace_back(&self.add_task(pid, tid, process(pid).process, now));
    }

    Task& task(int32_t pid, int32_t tid) {
        const std::vector<Task*>& same_id = self.tasks_by_id_[tid];
        return !same_id.empty() && same_id.back()->thread.pid == pid ? *same_id.back() : start_task(pid, tid);
    }

    void operator()(const tracefile::Mapping& mapping) {
        const Region region = library.map(mapping);
        if (mapping.kernel) return self.kernel_.insert(region);
        task(mapping.pid, mapping.tid);
        LiveProcess& entry = process(mapping.pid);
        if (!entry.space.conflicts_with(region).empty()) start_epoch(entry);
        entry.space.insert(region);
    }

    void operator()(const tracefile::GeneratedCode& /*code*/) {}

    void operator()(const tracefile::ThreadSeen& seen) {
        Task& seen_task = task(seen.pid, seen.tid);
        if (!seen.comm.empty()) seen_task.thread.comm = seen.comm;
        if (!seen.exec) return;
        LiveProcess& entry = process(seen.pid);
        start_epoch(entry);
        entry.space = AddressSpace(unmapped_user);
    }

    void operator()(const tracefile::Fork& fork) {
        const std::string comm = fork.parent_tid > 0 ? task(fork.parent_pid, fork.parent_tid).thread.comm : "";
        if (fork.pid == fork.tid && fork.pid != fork.parent_pid) {
            const LiveProcess& parent = process(fork.parent_pid);
            start_process(fork.pid, parent.space, parent.process->in_workload);
        }
        start_task(fork.pid, fork.tid).thread.comm = comm;
    }
};

std::span<const MappingEpoch> Process::epochs_during(size_t begin, size_t end) const {
    const auto after = [this](size_t index) {
        return std::ranges::lower_bound(epochs.begin() + 1, epochs.end(), index, {}, &MappingEpoch::begin);
    };
    return {after(begin) - 1, after(std::max(begin, end))};
}

Processes::Processes(const tracefile::Trace& trace, CodeLibrary& library)
    : kernel_(unmapped_kernel),
      ambiguous_(library.absent({GapCause::ambiguous_mapping, "[replaced code]",
                                 "one fragment spans an exec or a library that took another's place"})),
      unknown_process_{{{0, nullptr}}, trace.origin.workload_pids.empty()} {
    Builder builder{*this, library, trace.origin.workload_pids};
    for (const tracefile::SideBand& record : trace.side_band) {
        std::visit(builder, record);
        ++builder.now;
    }
    for (auto& [pid, entry] : builder.live) builder.close_epoch(entry);
    const AddressSpace* no_code = intern(AddressSpace(no_process));
    unknown_process_.epochs.front().space = no_code;

    // Without thread IDs, user code can be placed only if a single process has any.
    std::vector<const Process*> with_code;
    for (const Process& process : processes_) {
        if (!process.epochs.front().space->regions().empty()) with_code.push_back(&process);
    }
    nameless_process_ = with_code.size() == 1 ? with_code.front() : &processes_.emplace_back(Process{{{0, no_code}}});
}

const AddressSpace* Processes::intern(const AddressSpace& space) const {
    regions_held_ += space.regions().size();
    if (regions_held_ > most_regions) fail("the trace's address spaces hold over {} mappings in all", most_regions);
    return &*spaces_.insert(space).first;
}

Task& Processes::add_task(int32_t pid, int32_t tid, const Process* process, size_t first_record) const {
    return tasks_.emplace_back(Task{{static_cast<uint32_t>(tasks_.size()), pid, tid}, process, first_record});
}

const Task& Processes::task(int32_t tid, size_t end) const {
    if (const auto found = tasks_by_id_.find(tid); found != tasks_by_id_.end()) {
        const std::vector<Task*>& same_id = found->second;
        return **(std::ranges::lower_bound(same_id.begin() + 1, same_id.end(), end, {}, &Task::first_record) - 1);
    }
    const std::lock_guard lock(mutex_);
    const Task*& unnamed = unnamed_tasks_[{tid, every_source}];
    if (unnamed == nullptr) unnamed = &add_task(-1, tid, &unknown_process_, 0);
    return *unnamed;
}

const Task& Processes::nameless_task(size_t source, int32_t tid) const {
    const std::lock_guard lock(mutex_);
    const Task*& unnamed = unnamed_tasks_[{tid, source}];
    if (unnamed == nullptr) unnamed = &add_task(tid, tid, tid == 0 ? &unknown_process_ : nameless_process_, 0);
    return *unnamed;
}

bool Processes::is_unmapped(const Gap& gap) { return &gap == &unmapped_user; }

bool Processes::code_changes(size_t begin, size_t end) const {
    const auto first = std::ranges::lower_bound(changes_, begin);
    return first != changes_.end() && *first < end;
}

Processes::Union Processes::unite(std::span<const MappingEpoch> epochs) const {
    if (epochs.size() == 1) return {epochs.front().space, false};
    const std::lock_guard lock(mutex_);
    const std::pair key{epochs.data(), epochs.size()};
    if (const auto known = unions_.find(key); known != unions_.end()) return known->second;
    AddressSpace united = *epochs.front().space;
    bool conflicts = false;
    for (const MappingEpoch& epoch : epochs.subspan(1)) {
        for (const Region& region : epoch.space->regions()) {
            const std::vector<Region> disputed = united.conflicts_with(region);
            united.insert(region);
            for (const Region& part : disputed) united.insert({part.start, part.end, ambiguous_});
            conflicts |= !disputed.empty();
        }
    }
    return unions_[key] = {intern(united), conflicts};
}

}  // namespace cstrace::decode
