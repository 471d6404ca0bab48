#include "capture/snapshot/watch.h"

#include <algorithm>

#include "base/text.h"
#include "capture/perf/side_band.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

EventSpec waking_side_band(const topology::CpuSet& cpus, bool mappings) {
    EventSpec spec = side_band_event(cpus, false);
    spec.attr.mmap = spec.attr.mmap2 = mappings;
    spec.attr.build_id = 0;
    spec.attr.watermark = 1;
    spec.attr.wakeup_watermark = 1;
    return spec;
}

bool tells_of_process(const perf_event_header& header) {
    return header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT || header.type == PERF_RECORD_COMM ||
           header.type == PERF_RECORD_MMAP2;
}

}  // namespace

SnapshotWatch::SnapshotWatch(const Snapshot& snapshot, EventTarget target, const topology::CpuSet& cpus,
                             Announce announce)
    : snapshot_(snapshot),
      target_(target),
      announce_(std::move(announce)),
      events_({waking_side_band(cpus, snapshot.trigger.has_value())}, target, ring_size) {
    if (snapshot.trigger) breakpoints_.emplace(*snapshot.trigger, cpus, ring_size);
    for (const pid_t pid : target.pid > 0 ? std::set{target.pid} : list_processes())
        processes_[pid].name = thread_name(pid);
}

std::vector<int> SnapshotWatch::fds() {
    std::vector<int> fds = events_.fds();
    fds.push_back(listener_.fd());
    if (breakpoints_) std::ranges::copy(breakpoints_->rings().fds(), std::back_inserter(fds));
    return fds;
}

bool SnapshotWatch::arm() {
    if (!breakpoints_) return true;
    take_records();  // or that of the exec would undo this
    breakpoints_->arm(target_.pid);
    return breakpoints_->finder().has_found();
}

std::string SnapshotWatch::why_unarmed() const {
    return breakpoints_ && !breakpoints_->finder().has_found() ? breakpoints_->finder().why_not_found() : "";
}

// A process's FORK record is written before it can crash, so the crashes are heard first and looked up last.
void SnapshotWatch::look() {
    std::vector<CrashListener::Crash> crashes;
    while (const std::optional<CrashListener::Crash> crash = listener_.next()) crashes.push_back(*crash);
    take_records();
    for (const CrashListener::Crash& crash : crashes) take_crash(crash);
}

void SnapshotWatch::take_records() {
    struct Timed {
        uint64_t time;
        perf_event_header header;
        Bytes body;
    };
    std::vector<Timed> records;
    std::vector<std::vector<uint8_t>> taken;
    for (EventSet* set : {breakpoints_ ? &breakpoints_->rings() : nullptr, &events_}) {
        if (set == nullptr) continue;
        for (auto& [number, cpu] : set->collect()) {
            if (!cpu.records.empty()) taken.push_back(std::exchange(cpu.records, {}));
        }
    }
    for (const std::vector<uint8_t>& ring : taken) {
        for_each_record(ring, [&](const perf_event_header& header, Bytes body) {
            if (header.type == PERF_RECORD_LOST && breakpoints_) breakpoints_->on_lost_samples();
            if (header.type == PERF_RECORD_SAMPLE) {
                records.push_back({Breakpoints::time_of_sample(body), header, body});
            } else if (tells_of_process(header)) {
                records.push_back({sample_id_of(body).time, header, body});
            }
        });
    }
    std::ranges::stable_sort(records, {}, &Timed::time);
    for (const Timed& record : records) {
        try {
            take_record(record.header, record.body);
        } catch (const Error& error) {
            // One process that cannot be watched must not end the watch on the others.
            if (std::exchange(last_failure_, error.what()) != error.what()) announce_(last_failure_);
        }
    }
}

void SnapshotWatch::take_record(const perf_event_header& header, Bytes body) {
    if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT) return take_task_record(header, body);
    const auto [pid, tid] = load<std::array<pid_t, 2>>(body.data());
    if (header.type == PERF_RECORD_COMM && pid == tid) processes_[pid].name = reinterpret_cast<const char*>(&body[8]);
    if (!breakpoints_) return;
    if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
        breakpoints_->forget_process(pid);
        breakpoints_->forget_thread(tid);
    } else if (header.type == PERF_RECORD_MMAP2) {
        const auto [start, size, file_offset] = load<std::array<uint64_t, 3>>(&body[8]);
        breakpoints_->arm(pid, reinterpret_cast<const char*>(&body[64]), start, size, file_offset);
    } else if (header.type == PERF_RECORD_SAMPLE) {
        const std::optional<Breakpoints::Firing> firing = breakpoints_->on_sample(body);
        if (!firing_) firing_ = firing;
    }
}

void SnapshotWatch::take_task_record(const perf_event_header& header, Bytes body) {
    constexpr size_t most_ended = 4096;
    const auto [pid, parent, tid] = load<std::array<pid_t, 3>>(body.data());
    if (header.type == PERF_RECORD_FORK) {
        if (pid == parent) return;
        std::erase(ended_, pid);
        processes_[pid] = {processes_[parent].name};
        has_had_children_ = true;
        if (breakpoints_) breakpoints_->on_fork(pid, parent);
        return;
    }
    if (listener_.fd() < 0) {
        if (const int signal = fatal_signal_of_zombie(tid); is_crash(signal)) take_crash({pid, signal});
    }
    if (breakpoints_) breakpoints_->forget_thread(tid);
    if (pid != tid) return;
    // Other threads may outlive the first, and keep their breakpoints.
    if (breakpoints_ && list_threads(pid).size() <= 1) breakpoints_->forget_process(pid);
    ended_.push_back(pid);
    if (ended_.size() <= most_ended) return;
    processes_.erase(ended_.front());
    if (breakpoints_) breakpoints_->forget_process(ended_.front());
    ended_.pop_front();
}

void SnapshotWatch::take_crash(const CrashListener::Crash& crash) {
    const auto found = processes_.find(crash.pid);
    if (found == processes_.end()) return;
    Process& process = found->second;
    if (!std::exchange(process.has_crashed, true)) crashed_.push_back(crash.pid);
    if (crash.signal == 0) return;
    process.signal = crash.signal;
    if (std::exchange(process.is_described, false)) announce_(crash_occasion(crash.pid, process.name, crash.signal));
}

std::optional<SnapshotWatch::Occasion> SnapshotWatch::next() {
    look();
    if (firing_) return Occasion{.firing = *std::exchange(firing_, {})};
    if (crashed_.empty()) return std::nullopt;
    const pid_t pid = crashed_.front();
    crashed_.pop_front();
    return Occasion{pid};
}

void SnapshotWatch::skip_firings() {
    look();
    firing_.reset();
}

void SnapshotWatch::command_ended(int signal) {
    if (is_crash(signal)) take_crash({target_.pid, signal});
}

std::string SnapshotWatch::describe(const Occasion& occasion) {
    using Clock = std::chrono::steady_clock;
    if (occasion.crashed == 0)
        return trigger_occasion(breakpoints_.value().finder().trigger(), occasion.firing.tid,
                                occasion.firing.call_time);
    Process& process = processes_[occasion.crashed];
    const Clock::time_point limit = Clock::now() + std::chrono::milliseconds(100);
    while (process.signal == 0 && Clock::now() < limit) {
        if (const std::optional<CrashListener::Crash> crash = listener_.next(10)) take_crash(*crash);
    }
    process.is_described = process.signal == 0;
    return crash_occasion(occasion.crashed, process.name, process.signal);
}

std::vector<std::string> SnapshotWatch::caveats() const {
    std::vector<std::string> caveats;
    if (listener_.fd() < 0 && has_had_children_) {
        caveats.emplace_back(
            "a child's crash may have gone unnoticed: the kernel's process events, which tell of one, need Linux 6.6 "
            "or root, and no container");
    }
    if (breakpoints_ && breakpoints_->untimed() != 0 && snapshot_.trigger && snapshot_.trigger->slower_than) {
        caveats.push_back(fmt::format("at least {} of {} could not be timed, since {} return was not seen",
                                      counted(breakpoints_->untimed(), "call"), snapshot_.trigger->function,
                                      breakpoints_->untimed() == 1 ? "its" : "their"));
    }
    return caveats;
}

}  // namespace cstrace::capture
