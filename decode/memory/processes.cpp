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

// The parts of `region` in which `regions` has no code of that kind.
std::vector<Region> parts_without(LoadedCode::Kind kind, const Region& region, const RegionHistory::Builder& regions) {
    std::vector<Region> parts;
    uint64_t start = region.start;
    for (const Region& old : regions.within(region.start, region.end)) {
        if (old.code->kind() != kind) continue;
        if (start < old.start) parts.push_back({start, old.start, region.code});
        start = old.end;
    }
    if (start < region.end) parts.push_back({start, region.end, region.code});
    return parts;
}

// The parts of `regions` in which `region` would replace other code.
std::vector<Region> conflicts_with(const Region& region, const RegionHistory::Builder& regions) {
    std::vector<Region> conflicts = regions.within(region.start, region.end);
    std::erase_if(conflicts, [&](const Region& old) { return old.code == region.code; });
    return conflicts;
}

}  // namespace

// Follows the side-band record by record, keeping the present regions of each live process.
struct Processes::Builder {
    // A process since its start or its last exec. It has one epoch for each version of `regions`.
    struct Program {
        Process* process;
        RegionHistory::Builder regions;
    };

    Processes& self;
    CodeLibrary& library;
    const std::vector<int32_t>& workload;
    Program kernel{&self.kernel_, RegionHistory::Builder(unmapped_kernel)};
    std::map<int32_t, Program> live;
    size_t now = 0;

    void finish(Program& program) const {
        const std::shared_ptr<const RegionHistory> history = self.intern(program.regions);
        uint32_t version = 0;
        for (MappingEpoch& epoch : std::span(program.process->epochs).last(history->version_count())) {
            epoch.space = self.intern(AddressSpace(history, version++));
        }
    }

    void start_epoch(Program& program, bool in_system_call) {
        program.process->epochs.push_back({now, nullptr, in_system_call});
        if (in_system_call) self.changes_.push_back(now);
    }

    Program& start_process(int32_t pid, const Program* parent) {
        RegionHistory::Builder regions(unmapped_user);
        if (parent != nullptr) {
            const std::vector<Region> inherited = parent->regions.within(0, UINT64_MAX);
            self.count_regions(inherited.size());
            for (const Region& region : inherited) regions.insert(region);
        }
        const bool in_workload = (parent != nullptr && parent->process->in_workload) || workload.empty() ||
                                 std::ranges::count(workload, pid) != 0;
        if (const auto old = live.find(pid); old != live.end()) finish(old->second);
        Process& process = self.processes_.emplace_back(Process{{MappingEpoch{}}, in_workload});
        return live.insert_or_assign(pid, Program{&process, std::move(regions)}).first->second;
    }

    Program& program_of(int32_t pid) {
        const auto found = live.find(pid);
        return found != live.end() ? found->second : start_process(pid, nullptr);
    }

    Task& start_task(int32_t pid, int32_t tid) {
        return *self.tasks_by_id_[tid].emplace_back(&self.add_task(pid, tid, program_of(pid).process, now));
    }

    Task& task(int32_t pid, int32_t tid) {
        const std::vector<Task*>& same_id = self.tasks_by_id_[tid];
        return !same_id.empty() && same_id.back()->thread.pid == pid ? *same_id.back() : start_task(pid, tid);
    }

    // Learning what was in anonymous memory is no change of code, so that needs no new epoch.
    void insert(Program& program, const Region& region, bool in_system_call) {
        std::vector<Region> replaced = conflicts_with(region, program.regions);
        if (region.code->kind() == LoadedCode::Kind::declared || &program == &kernel) {
            std::erase_if(replaced, [](const Region& old) { return old.code->kind() == LoadedCode::Kind::anonymous; });
        }
        if (!replaced.empty()) {
            start_epoch(program, in_system_call);
            program.regions.begin_version(replaced);
        }
        program.regions.insert(region);
    }

    void operator()(const tracefile::Mapping& mapping) {
        const Region region = library.map(mapping);
        // A recorder may map the kernel over all of memory, and then its modules over that.
        if (mapping.kernel) return kernel.regions.insert(region);
        task(mapping.pid, mapping.tid);
        Program& program = program_of(mapping.pid);
        if (region.code->kind() != LoadedCode::Kind::anonymous) return insert(program, region, true);
        // The kernel announces anonymous memory again whenever a runtime makes it executable, with its code still in
        // it.
        for (const Region& part : parts_without(LoadedCode::Kind::declared, region, program.regions))
            insert(program, part, true);
    }

    void operator()(const tracefile::GeneratedCode& code) {
        const Region region = library.map(code);
        Program& program = code.pid == tracefile::kernel_pid ? kernel : program_of(code.pid);
        // A KSYMBOL record may be for memory that held another's TEXT_POKE bytes.
        const bool replaces_all = code.source == tracefile::GeneratedCode::Source::observed || &program == &kernel;
        if (replaces_all) return insert(program, region, false);
        // V8's jitdump also lists the functions that are built into its library.
        for (const Region& part : parts_without(LoadedCode::Kind::file, region, program.regions))
            insert(program, part, false);
    }

    void operator()(const tracefile::ThreadSeen& seen) {
        Task& seen_task = seen.exec ? start_task(seen.pid, seen.tid) : task(seen.pid, seen.tid);
        if (!seen.comm.empty()) seen_task.thread.comm = seen.comm;
        Program& program = program_of(seen.pid);
        if (!seen.exec || program.regions.empty()) return;
        finish(program);
        start_epoch(program, true);
        program.regions = RegionHistory::Builder(unmapped_user);
    }

    void operator()(const tracefile::Fork& fork) {
        const std::string comm = fork.parent_tid > 0 ? task(fork.parent_pid, fork.parent_tid).thread.comm : "";
        if (fork.pid == fork.tid && fork.pid != fork.parent_pid) start_process(fork.pid, &program_of(fork.parent_pid));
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
    : kernel_{{MappingEpoch{}}},
      ambiguous_(library.absent({GapCause::ambiguous_mapping, "[replaced code]",
                                 "one fragment spans an exec, or code that took other code's place"})),
      unknown_process_{{{0, nullptr}}, trace.origin.workload_pids.empty()} {
    Builder builder{*this, library, trace.origin.workload_pids};
    for (const tracefile::SideBand& record : trace.side_band) {
        std::visit(builder, record);
        ++builder.now;
    }
    builder.finish(builder.kernel);
    for (auto& [pid, program] : builder.live) builder.finish(program);
    const AddressSpace* no_code = intern(AddressSpace(no_process));
    unknown_process_.epochs.front().space = no_code;

    // Without thread IDs, user code can be placed only if a single process has any.
    std::vector<const Process*> with_code;
    for (const Process& process : processes_) {
        if (process.epochs.front().space->history()->region_count() != 0) with_code.push_back(&process);
    }
    nameless_process_ = with_code.size() == 1 ? with_code.front() : &processes_.emplace_back(Process{{{0, no_code}}});
}

void Processes::count_regions(size_t count) const {
    regions_held_ += count;
    if (regions_held_ > most_regions) fail("the trace's address spaces hold over {} mappings in all", most_regions);
}

std::shared_ptr<const RegionHistory> Processes::intern(const RegionHistory::Builder& regions) const {
    auto history = std::make_shared<const RegionHistory>(regions.finish());
    count_regions(history->region_count());
    return *histories_.insert(std::move(history)).first;
}

const AddressSpace* Processes::intern(AddressSpace space) const { return &*spaces_.insert(std::move(space)).first; }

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

const Process& Processes::process_of(const Thread& thread) const {
    const std::lock_guard lock(mutex_);
    return *tasks_[thread.id].process;
}

bool Processes::is_unmapped(const Gap& gap) { return &gap == &unmapped_user; }

bool Processes::code_changes(size_t begin, size_t end) const {
    const auto first = std::ranges::lower_bound(changes_, begin);
    return first != changes_.end() && *first < end;
}

// The last version, with an overlay over all that was replaced since the first; and whether anything was.
std::pair<AddressSpace, bool> Processes::unite_versions(const AddressSpace& first, const AddressSpace& last) const {
    RegionHistory::Builder overlay(unmapped_user);
    const std::span<const Region> replaced = last.history()->replaced(first.version(), last.version());
    count_regions(replaced.size());
    for (const Region& old : replaced) overlay.insert({old.start, old.end, ambiguous_});
    return {{last.history(), last.version(), overlay.within(0, UINT64_MAX)}, !replaced.empty()};
}

// The same for epochs that span an exec, and so belong to several histories.
std::pair<AddressSpace, bool> Processes::unite_programs(std::span<const MappingEpoch> epochs) const {
    RegionHistory::Builder united(unmapped_user);
    std::vector<Region> disputed;
    for (auto first = epochs.begin(); first != epochs.end();) {
        const auto next =
            std::find_if(first + 1, epochs.end(), [](const MappingEpoch& e) { return e.space->version() == 0; });
        const AddressSpace& last = *next[-1].space;
        for (const Region& region : last.history()->regions(last.version())) {
            std::ranges::copy(conflicts_with(region, united), std::back_inserter(disputed));
            united.insert(region);
        }
        std::ranges::copy(last.history()->replaced(first->space->version(), last.version()),
                          std::back_inserter(disputed));
        first = next;
    }
    for (const Region& part : disputed) united.insert({part.start, part.end, ambiguous_});
    return {{intern(united), 0}, !disputed.empty()};
}

Processes::Union Processes::unite(std::span<const MappingEpoch> epochs) const {
    if (epochs.size() == 1) return {epochs.front().space, false};
    const std::lock_guard lock(mutex_);
    const std::pair key{epochs.data(), epochs.size()};
    if (const auto known = unions_.find(key); known != unions_.end()) return known->second;
    const bool spans_exec = epochs.back().space->version() < epochs.size() - 1;
    auto [space, conflicts] =
        spans_exec ? unite_programs(epochs) : unite_versions(*epochs.front().space, *epochs.back().space);
    const bool resolvable = conflicts && std::ranges::all_of(epochs.subspan(1), &MappingEpoch::begins_in_system_call);
    return unions_[key] = {intern(std::move(space)), resolvable};
}

}  // namespace cstrace::decode
