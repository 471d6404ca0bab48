#include "tracefile/perf/records.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"
#include "tracefile/perf/mappings.h"

namespace cstrace::tracefile {
namespace {

std::optional<Clock> read_clock(ByteReader& in) {
    Clock clock{.shift = in.read<uint64_t>(), .multiplier = in.read<uint64_t>(), .zero = in.read<uint64_t>()};
    if (in.remaining() > 0) {
        const auto [cycles, mask] = in.read<std::array<uint64_t, 2>>();
        const auto [has_zero, is_short] = in.read<std::array<uint8_t, 2>>();
        if (has_zero == 0) return std::nullopt;
        if (is_short != 0) {
            clock.cycles = cycles;
            clock.mask = mask;
        }
    }
    if (clock.shift >= 64 || clock.multiplier == 0) return std::nullopt;
    return clock;
}

// Tells which side-band records say something new, when given them in time order.
class KnownThreads {
public:
    bool learn(const SideBand& record) {
        if (const auto* fork = std::get_if<Fork>(&record)) threads_[fork->tid] = {fork->pid, fork->tid};
        const auto* seen = std::get_if<ThreadSeen>(&record);
        if (seen == nullptr) return true;
        const auto [known, is_new] = threads_.try_emplace(seen->tid, *seen);
        const bool renamed = !seen->comm.empty() && seen->comm != known->second.comm;
        if (!is_new && !seen->exec && !renamed && seen->pid == known->second.pid) return false;
        known->second = *seen;
        return true;
    }

private:
    std::unordered_map<int32_t, ThreadSeen> threads_;
};

class RecordReader {
public:
    explicit RecordReader(PerfFile& file) : file_(file), what_("a record in " + file.path()) {}

    OrderedRecords read() {
        file_.read_records([this](const PerfRecord& record) { on_record(record); });
        put_in_time_order();
        records_.build_ids.merge(read_build_ids(file_));
        return std::move(records_);
    }

private:
    void on_record(const PerfRecord& record) {
        records_.last_record_type = record.type;
        if (record.type >= perf::record::first_user_type) return on_recorder_record(record);
        records_.has_samples |= record.type == PERF_RECORD_SAMPLE;
        if (record.type == PERF_RECORD_SAMPLE) return;
        try {
            on_kernel_record(record);
        } catch (const Error&) {
            // Real files have no damaged records, and an exception for each of millions would take long.
            if (++records_.damaged_records > limit::damaged_records) throw;
        }
        if (records_.trace_records.size() > limit::kept_records(file_.mapped().bytes().size())) {
            fail("{} is refused: it has more than {} side-band records, the limit for a file of its size", file_.path(),
                 with_commas(records_.trace_records.size() - 1));
        }
    }

    void on_recorder_record(const PerfRecord& record) {
        ByteReader in(record.body, what_);
        switch (record.type) {
        case perf::record::auxtrace: {
            const auto auxtrace = in.read<perf::Auxtrace>();
            // The upper bound keeps sums of ring offsets from overflowing.
            if (auxtrace.offset > INT64_MAX) {
                ++records_.damaged_records;
            } else if (!record.payload.empty()) {
                records_.auxtraces.push_back(
                    {std::max(auxtrace.cpu, -1), auxtrace.tid, auxtrace.offset, record.payload});
            }
            break;
        }
        case perf::record::auxtrace_info: records_.info = read_auxtrace_info(record.body, file_.path()); break;
        case perf::record::event_type: records_.attachments.add_record(record.body, what_); break;
        case perf::record::time_conv: records_.clock = read_clock(in); break;
        case perf::record::build_id: add_build_id(records_.build_ids, record.misc, record.body, what_); break;
        default: break;
        }
    }

    void on_kernel_record(const PerfRecord& record) {
        trailer_ = file_.trailer_of(record);
        if (trailer_.time) time_ = *trailer_.time;
        ByteReader in(record.body, what_);
        switch (record.type) {
        case PERF_RECORD_MMAP:
        case PERF_RECORD_MMAP2:
            if (std::optional<Mapping> mapping = read_mapping(record, in)) add_side_band(std::move(*mapping));
            break;
        case PERF_RECORD_COMM:
            add_side_band(ThreadSeen{in.read<int32_t>(), in.read<int32_t>(), in.text(in.remaining()),
                                     (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0});
            break;
        case PERF_RECORD_FORK:
        case PERF_RECORD_EXIT: on_task_record(record, in); break;
        case PERF_RECORD_ITRACE_START:
            trailer_.pid = in.read<int32_t>();
            trailer_.tid = in.read<int32_t>();
            add_thread_seen(trailer_.pid, trailer_.tid);
            add_trace_record(TraceRecord::Kind::start);
            break;
        case PERF_RECORD_SWITCH:
            add_trace_record((record.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0 ? TraceRecord::Kind::switch_out
                                                                              : TraceRecord::Kind::switch_in);
            break;
        case PERF_RECORD_SWITCH_CPU_WIDE: {
            const auto [pid, tid] = in.read<std::array<int32_t, 2>>();
            add_thread_seen(pid, tid);
            add_thread_seen(trailer_.pid, trailer_.tid);
            records_.has_cpu_wide_switches = true;
            break;
        }
        case PERF_RECORD_AUX: on_aux(in.read<AuxRecord>()); break;
        case perf::record::hardware_id: on_hardware_id(in.read<perf::HardwareId>()); break;
        case PERF_RECORD_KSYMBOL: on_kernel_symbol(in); break;
        case PERF_RECORD_TEXT_POKE: on_text_poke(in); break;
        case PERF_RECORD_LOST:
            records_.lost_records += std::max<uint64_t>(1, in.read<std::array<uint64_t, 2>>()[1] & UINT32_MAX);
            break;
        default: break;
        }
    }

    void on_task_record(const PerfRecord& record, ByteReader& in) {
        const auto [pid, parent_pid, tid, parent_tid] = in.read<std::array<int32_t, 4>>();
        if (record.type == PERF_RECORD_EXIT) {
            trailer_.pid = pid;
            trailer_.tid = tid;
            add_trace_record(TraceRecord::Kind::exit);
        } else if ((record.misc & PERF_RECORD_MISC_FORK_EXEC) != 0) {
            add_thread_seen(pid, tid);  // perf's stand-in for a process that existed, whose mappings follow
        } else {
            add_side_band(Fork{pid, tid, parent_pid, parent_tid});
        }
    }

    // A BPF program or a trampoline. Its bytes are known only if a TEXT_POKE record follows.
    void on_kernel_symbol(ByteReader& in) {
        const auto start = in.read<uint64_t>();
        const uint64_t size = std::min<uint64_t>(in.read<uint32_t>(), ~start);
        const auto [type, flags] = in.read<std::array<uint16_t, 2>>();
        if ((flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0 || size == 0) return;
        add_side_band(GeneratedCode{
            GeneratedCode::Source::declared, kernel_pid, start, size, {}, records_.kernel_symbols.size()});
        records_.kernel_symbols.push_back({in.text(in.remaining()), start, size});
    }

    // The saved kernel text may be from before the change or after it, so the first record for an address also tells
    // what lay there from the start.
    void on_text_poke(ByteReader& in) {
        const auto start = in.read<uint64_t>();
        const auto [old_size, new_size] = in.read<std::array<uint16_t, 2>>();
        if (std::max(old_size, new_size) > ~start) fail("{} is damaged", what_);
        const Bytes both = as_bytes(records_.poked_bytes->emplace_back(as_text(in.take(old_size + new_size))));
        const auto add = [&](Bytes bytes) {
            add_side_band(GeneratedCode{GeneratedCode::Source::observed, kernel_pid, start, bytes.size(), bytes});
        };
        if (new_size == 0) return;
        const auto next = poked_ranges_.upper_bound(start);
        const bool is_first = next == poked_ranges_.begin() || std::prev(next)->second <= start;
        if (is_first) poked_ranges_[start] = start + new_size;
        if (is_first && old_size != 0) {
            add(both.first(old_size));
            records_.trace_records.back().time = 0;
        }
        add(both.last(new_size));
    }

    void on_aux(AuxRecord aux) {
        if (aux.offset > INT64_MAX || aux.size > INT64_MAX) fail("{} is damaged", what_);
        if (aux.has(PERF_AUX_FLAG_OVERWRITE)) {  // the offset is that of the end
            aux.size = std::min(aux.size, aux.offset);
            aux.offset -= aux.size;
        }
        add_trace_record(TraceRecord::Kind::aux, records_.aux_records.size());
        records_.aux_records.push_back(aux);
    }

    void on_hardware_id(perf::HardwareId id) {
        if (id.major_version() != 0) {
            ++records_.damaged_records;
        } else if (trailer_.cpu >= 0) {
            records_.hardware_ids[trailer_.cpu] = id;
        }
    }

    void add_trace_record(TraceRecord::Kind kind, size_t index = 0) {
        if (!trailer_.time) records_.order = RecordOrder::as_in_file;
        records_.trace_records.push_back(
            {kind, trailer_.cpu, trailer_.pid, trailer_.tid, time_, static_cast<uint32_t>(index)});
    }

    void add_side_band(SideBand record) {
        add_trace_record(TraceRecord::Kind::side_band, unordered_.size());
        unordered_.push_back(std::move(record));
    }

    // Every context switch names two threads, so only the earliest record of each thread is kept.
    void add_thread_seen(int32_t pid, int32_t tid) {
        if (pid < 0 || tid < 0) return;
        const auto [entry, is_new] =
            threads_seen_.try_emplace(static_cast<uint64_t>(pid) << 32 | tid, records_.trace_records.size());
        if (is_new) add_side_band(ThreadSeen{pid, tid, tid == 0 ? "swapper" : ""});
        uint64_t& earliest = records_.trace_records[entry->second].time;
        earliest = std::min(earliest, time_);
    }

    void put_in_time_order() {
        std::vector<TraceRecord>& trace_records = records_.trace_records;
        if (records_.order == RecordOrder::by_time) std::ranges::stable_sort(trace_records, {}, &TraceRecord::time);
        KnownThreads known;
        records_.side_band.reserve(unordered_.size());
        for (TraceRecord& record : trace_records) {
            record.position = records_.side_band.size();
            if (record.kind == TraceRecord::Kind::side_band && known.learn(unordered_[record.index])) {
                records_.side_band.push_back(std::move(unordered_[record.index]));
                records_.side_band_times.push_back(record.time);
            }
        }
        std::erase_if(trace_records,
                      [](const TraceRecord& record) { return record.kind == TraceRecord::Kind::side_band; });
    }

    PerfFile& file_;
    std::string what_;
    OrderedRecords records_;
    std::deque<SideBand> unordered_;
    std::unordered_map<uint64_t, size_t> threads_seen_;  // by pid and tid, the index in trace_records
    std::map<uint64_t, uint64_t> poked_ranges_;          // the end, by the start
    Trailer trailer_;
    uint64_t time_ = 0;
};

}  // namespace

OrderedRecords read_ordered_records(PerfFile& file) { return RecordReader(file).read(); }

void insert_side_band(OrderedRecords& records, std::vector<AddedRecord> added) {
    if (added.empty()) return;
    const auto place = [](const AddedRecord& each) { return std::pair(each.position, each.time); };
    std::ranges::stable_sort(added, {}, place);
    for (TraceRecord& record : records.trace_records) {
        const uint64_t time = records.order == RecordOrder::by_time ? record.time : UINT64_MAX;
        record.position +=
            std::ranges::upper_bound(added, std::pair(size_t{record.position}, time), {}, place) - added.begin();
    }
    std::vector<SideBand> old_records = std::exchange(records.side_band, {});
    const std::vector<uint64_t> old_times = std::exchange(records.side_band_times, {});
    const auto append = [&records](SideBand& record, uint64_t time) {
        records.side_band.push_back(std::move(record));
        records.side_band_times.push_back(time);
    };
    auto next = added.begin();
    for (size_t position = 0; position <= old_records.size(); ++position) {
        for (; next != added.end() && next->position == position; ++next) append(next->record, next->time);
        if (position < old_records.size()) append(old_records[position], old_times[position]);
    }
}

}  // namespace cstrace::tracefile
