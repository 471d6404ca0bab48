#include "tracefile/perf/live_side_band.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "tracefile/perf/format.h"

namespace cstrace::tracefile {
namespace {

// A ring that is read a moment after another may hold an earlier record. None is later than this.
constexpr uint64_t latest_arrival_ns = 1'000'000'000;
constexpr size_t sample_id_size = 32;

SampleId trailing_sample_id(Bytes record) {
    const uint8_t* trailer = record.last(sample_id_size).data();
    return {load<int32_t>(trailer), load<int32_t>(trailer + 4), load<uint64_t>(trailer + 8),
            load<int32_t>(trailer + 16)};
}

Bytes body_of(std::string_view record) { return as_bytes(record).subspan(sizeof(perf_event_header)); }

// An MMAP2 record, as if process `pid` had made it at time 0.
std::string as_mapping_of(int32_t pid, std::string record) {
    const std::array<int32_t, 4> thread_and_time{pid, pid, 0, 0};
    std::memcpy(&record[sizeof(perf_event_header)], thread_and_time.data(), 2 * sizeof pid);
    std::memcpy(&record[record.size() - sample_id_size], thread_and_time.data(), sizeof thread_and_time);
    return record;
}

}  // namespace

LiveSideBand::LiveSideBand(std::vector<int32_t> workload) : first_workload_(std::move(workload)) {
    for (const int32_t pid : first_workload_) processes_[pid].in_workload = true;
}

void LiveSideBand::add(Bytes record) {
    const auto header = load<perf_event_header>(record.data());
    if (header.type >= perf::record::first_user_type || header.size < sizeof header + sample_id_size) return;
    const SampleId sample_id = trailing_sample_id(record);
    latest_time_ = std::max(latest_time_, sample_id.time);
    switch (header.type) {
    case PERF_RECORD_MMAP:
    case perf::record::hardware_id: lasting_ += as_text(record); break;
    case PERF_RECORD_EXIT: tracing_.erase(sample_id.cpu); [[fallthrough]];
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK: recent_.push_back({sample_id, std::string(as_text(record))}); break;
    case PERF_RECORD_AUX: tracing_.erase(sample_id.cpu); break;
    case PERF_RECORD_ITRACE_START: tracing_[sample_id.cpu] = sample_id; break;
    case PERF_RECORD_SWITCH:
        if ((header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0) {
            tracing_.erase(sample_id.cpu);
        } else {
            tracing_.try_emplace(sample_id.cpu, sample_id);
        }
        break;
    default: break;
    }
}

void LiveSideBand::add_exit(const SampleId& thread) { recent_.push_back({thread, ""}); }

void LiveSideBand::settle(uint64_t oldest_trace) {
    uint64_t until = std::min(oldest_trace, latest_time_ - std::min(latest_time_, latest_arrival_ns));
    // The sinks have just been emptied, so a CPU whose start is old has stopped with no record of it.
    std::erase_if(tracing_,
                  [this](const auto& cpu) { return cpu.second.time + 10 * latest_arrival_ns < latest_time_; });
    for (const auto& [cpu, start] : tracing_) until = std::min(until, start.time);
    const auto time_of = [](const Recent& recent) { return recent.sample_id.time; };
    std::ranges::stable_sort(recent_, {}, time_of);
    const auto end = std::ranges::lower_bound(recent_, until, {}, time_of);
    for (Recent& recent : std::span(recent_.begin(), end)) apply(recent);
    recent_.erase(recent_.begin(), end);
}

void LiveSideBand::apply(Recent& recent) {
    if (recent.record.empty()) return end_thread(recent.sample_id.pid, recent.sample_id.tid);
    const auto header = load<perf_event_header>(as_bytes(recent.record).data());
    const Bytes body = body_of(recent.record);
    const auto pid = load<int32_t>(body.data());
    if (header.type == PERF_RECORD_MMAP2) return apply_mapping(std::move(recent.record));
    if (header.type == PERF_RECORD_FORK) return apply_fork(body);
    if (header.type == PERF_RECORD_EXIT) return end_thread(pid, load<int32_t>(&body[8]));
    Process& process = processes_[pid];
    if ((header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) process = {.in_workload = process.in_workload};
    const std::string_view name = as_text(body.subspan(8));
    process.names[load<int32_t>(&body[4])] = name.substr(0, name.find('\0'));
}

void LiveSideBand::apply_fork(Bytes body) {
    const auto [pid, parent_pid, tid, parent_tid] = load<std::array<int32_t, 4>>(body.data());
    const auto parent = processes_.find(parent_pid);
    Process& process = processes_[pid];
    std::string name;
    if (parent != processes_.end()) {
        const Process& from = parent->second;
        if (const auto thread = from.names.find(parent_tid); thread != from.names.end()) name = thread->second;
        if (pid != parent_pid) process = {{}, from.mappings, from.in_workload};
    }
    process.names[tid] = std::move(name);
}

void LiveSideBand::apply_mapping(std::string record) {
    const Bytes body = body_of(record);
    const auto [pid, tid] = load<std::array<int32_t, 2>>(body.data());
    const auto [start, size] = load<std::array<uint64_t, 2>>(&body[8]);
    Process& process = processes_[pid];
    if (process.names.empty()) process.names[tid];
    for (auto old = process.mappings.lower_bound(start); old != process.mappings.end() && old->first < start + size;)
        old = old->second.end <= start + size ? process.mappings.erase(old) : std::next(old);
    process.mappings.emplace(
        start, Mapped{start + size, ++mapping_count_, std::make_shared<const std::string>(std::move(record))});
}

void LiveSideBand::end_thread(int32_t pid, int32_t tid) {
    const auto process = processes_.find(pid);
    if (process == processes_.end()) return;
    process->second.names.erase(tid);
    if (process->second.names.empty()) processes_.erase(process);
}

std::vector<int32_t> LiveSideBand::workload() const {
    std::vector<int32_t> pids;
    for (const auto& [pid, process] : processes_) {
        if (process.in_workload) pids.push_back(pid);
    }
    return pids.empty() ? first_workload_ : pids;
}

void LiveSideBand::replay_process(int32_t pid, const Process& process, PerfWriter& writer) {
    for (const auto& [tid, name] : process.names) {
        if (tid != pid) writer.write(Fork{pid, tid, pid, process.names.contains(pid) ? pid : tid});
        writer.write(ThreadSeen{pid, tid, name});
    }
    std::map<uint64_t, const std::string*> in_order;
    for (const auto& [start, mapped] : process.mappings) in_order[mapped.order] = mapped.record.get();
    for (const auto& [order, record] : in_order) writer.write_records(as_bytes(as_mapping_of(pid, *record)));
}

void LiveSideBand::replay(PerfWriter& writer) const {
    writer.write_records(as_bytes(lasting_));
    for (const auto& [pid, process] : processes_) replay_process(pid, process, writer);
    for (const Recent& recent : recent_) {
        recent.record.empty() ? writer.forget_thread(recent.sample_id) : writer.write_records(as_bytes(recent.record));
    }
    for (const auto& [cpu, start] : tracing_) writer.write_itrace_start(start);
}

}  // namespace cstrace::tracefile
