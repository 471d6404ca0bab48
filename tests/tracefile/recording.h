// A recording that is written record by record, and then read back.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/byte_writer.h"
#include "base/temporary_folder.h"
#include "tracefile/open_trace.h"
#include "tracefile/perf_writer.h"

namespace cstrace::tracefile {

// Task events on four CPUs, of which 0 to 2 share a sink.
inline RecordingStart four_cpus() {
    perf_event_attr attr{.type = 11};
    attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    attr.sample_id_all = attr.context_switch = attr.exclude_kernel = 1;
    RecordingStart start{.events = {{"cs_etm//u", attr, {1}}}};
    for (int cpu = 0; cpu < 4; ++cpu) {
        start.units.push_back({cpu, cpu < 3 ? "tmc_etr0" : "tmc_etr1", static_cast<uint8_t>(0x10 + 2 * cpu)});
    }
    return start;
}

// Each step is one tick after the last.
class Recording {
public:
    explicit Recording(const RecordingStart& start = four_cpus()) : writer(path, start) {}

    SampleId now(int cpu) { return {100, threads_.at(cpu), ++time_, cpu}; }

    Recording& start(int cpu, int32_t tid) {
        threads_.at(cpu) = tid;
        writer.write_itrace_start(now(cpu));
        return switch_in(cpu, tid);
    }
    Recording& switch_in(int cpu, int32_t tid) {
        threads_.at(cpu) = tid;
        return kernel_record(PERF_RECORD_SWITCH, 0, {}, cpu);
    }
    Recording& switch_out(int cpu) { return kernel_record(PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, {}, cpu); }
    Recording& exit(int cpu) {
        writer.write_exit({100, threads_.at(cpu)}, now(cpu));
        return *this;
    }
    // The CPU copies the sink out, which holds 256 bytes of `filling`.
    Recording& copy(int cpu, char filling = 'a') {
        const std::string trace(256, filling);
        writer.write_aux(offsets_.at(cpu), trace.size(), 0, now(cpu));
        writer.write_trace({.cpu = cpu, .offset = offsets_.at(cpu)}, as_bytes(trace));
        offsets_.at(cpu) += trace.size();
        return *this;
    }
    Recording& kernel_record(uint32_t type, uint16_t misc, ByteWriter body, int cpu) {
        const SampleId sample_id = now(cpu);
        body.put(sample_id.pid, sample_id.tid, sample_id.time, static_cast<uint64_t>(cpu), uint64_t{1});
        const perf_event_header header{type, misc, static_cast<uint16_t>(sizeof header + body.size())};
        writer.write_records(ByteWriter().put(header).append(body.bytes()).bytes());
        return *this;
    }

    Trace read() {
        writer.finish();
        return open_trace(path);
    }

    const TemporaryFolder folder;
    const std::string path = folder.path() + "/perf.data";
    PerfWriter writer;

private:
    uint64_t time_ = 0;
    std::vector<int32_t> threads_ = std::vector<int32_t>(4, 100);
    std::vector<uint64_t> offsets_ = std::vector<uint64_t>(4);
};

// Each as "cause: explanation".
inline std::vector<std::string> losses_of(const Trace& trace) {
    std::vector<std::string> losses;
    const auto add = [&losses](const std::optional<Gap>& gap) {
        if (gap) losses.push_back(std::string(name_of(gap->cause)) + ": " + gap->explanation);
    };
    for (const Fragment& fragment : trace.fragments) {
        add(fragment.lost_before);
        add(fragment.lost_after);
    }
    for (const Gap& gap : trace.losses) add(gap);
    return losses;
}

inline std::vector<std::string> contents_of(const Trace& trace) {
    std::vector<std::string> contents;
    for (const Fragment& fragment : trace.fragments) {
        if (!fragment.data.empty()) contents.emplace_back(as_text(fragment.data));
    }
    return contents;
}

}  // namespace cstrace::tracefile
