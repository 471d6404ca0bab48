// The records of a perf.data that matter to trace, in time order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tracefile/perf/attachments.h"
#include "tracefile/perf/auxtrace_info.h"
#include "tracefile/perf/features.h"
#include "tracefile/perf/file.h"
#include "tracefile/perf/format.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

// A record that tells when tracing started or stopped, and for whom.
struct TraceRecord {
    enum class Kind : uint8_t {
        side_band,  // stands in for a side-band record while the records are sorted
        start,      // ITRACE_START
        switch_in,  // SWITCH
        switch_out,
        exit,  // EXIT
        aux,   // AUX
    };

    Kind kind = Kind::side_band;
    int32_t cpu = -1;
    int32_t pid = -1;
    int32_t tid = -1;
    uint64_t time = 0;
    uint32_t index = 0;     // into OrderedRecords::aux_records, for Kind::aux
    uint32_t position = 0;  // how many side-band records came before this one
};

// An AUX record: the kernel's note of where one fragment lies in an AUX ring.
struct AuxRecord {
    uint64_t offset = 0;
    uint64_t size = 0;
    uint64_t flags = 0;

    bool has(uint64_t flag) const { return (flags & flag) != 0; }
};

// An AUXTRACE record: the recorder's copy of part of one AUX ring.
struct AuxtraceRecord {
    int32_t cpu = -1;  // -1 for a per-thread ring
    int32_t tid = -1;
    uint64_t offset = 0;
    Bytes data;
};

enum class RecordOrder : uint8_t {
    by_time,
    as_in_file,  // some record has no time; the file's order holds only among the records of one ring
};

struct OrderedRecords {
    RecordOrder order = RecordOrder::by_time;
    std::vector<SideBand> side_band;
    std::vector<uint64_t> side_band_times;   // one for each side-band record
    std::vector<TraceRecord> trace_records;  // none of Kind::side_band
    std::vector<AuxRecord> aux_records;
    std::vector<AuxtraceRecord> auxtraces;             // in file order
    std::map<int32_t, perf::HardwareId> hardware_ids;  // by CPU
    std::optional<AuxtraceInfo> info;
    std::optional<Clock> clock;
    BuildIds build_ids;
    Attachments attachments;
    std::vector<JitFunction> kernel_symbols;  // of KSYMBOL records
    // What TEXT_POKE records in the side-band point into.
    std::shared_ptr<std::deque<std::string>> poked_bytes = std::make_shared<std::deque<std::string>>();
    uint64_t lost_records = 0;
    uint64_t damaged_records = 0;
    bool has_samples = false;
    bool has_cpu_wide_switches = false;
    uint32_t last_record_type = 0;
};

OrderedRecords read_ordered_records(PerfFile& file);

// A side-band record from outside the file's own records, such as a function of a jitdump.
struct AddedRecord {
    size_t position = 0;  // how many of the existing side-band records come before it
    uint64_t time = 0;    // places it among the trace records that have the same position
    SideBand record;
};
void insert_side_band(OrderedRecords& records, std::vector<AddedRecord> added);

}  // namespace cstrace::tracefile
