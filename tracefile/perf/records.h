// The records of a perf.data that matter to trace, in time order.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tracefile/perf/auxtrace_info.h"
#include "tracefile/perf/file.h"
#include "tracefile/perf/format.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

struct TraceRecord {
    enum class Kind : uint8_t { side_band, start, switch_in, switch_out, exit, aux };

    Kind kind = Kind::side_band;
    int32_t cpu = -1;
    int32_t pid = -1;
    int32_t tid = -1;
    uint64_t time = 0;
    uint32_t index = 0;     // into OrderedRecords::aux_records, for Kind::aux
    uint32_t position = 0;  // how much of the side-band came before it
};

// An AUX record.
struct AuxRecord {
    uint64_t offset = 0;
    uint64_t size = 0;
    uint64_t flags = 0;

    bool has(uint64_t flag) const { return (flags & flag) != 0; }
};

// An AUXTRACE record: a copy of part of one AUX ring.
struct AuxtraceRecord {
    int32_t cpu = -1;  // -1 for a per-thread ring
    int32_t tid = -1;
    uint64_t offset = 0;
    Bytes data;
};

struct OrderedRecords {
    std::vector<SideBand> side_band;
    std::vector<uint64_t> side_band_times;
    std::vector<TraceRecord> trace_records;  // none of Kind::side_band
    std::vector<AuxRecord> aux_records;
    std::vector<AuxtraceRecord> auxtraces;             // in file order
    std::map<int32_t, perf::HardwareId> hardware_ids;  // by CPU
    std::optional<AuxtraceInfo> info;
    std::optional<Clock> clock;
    uint64_t lost_records = 0;
    uint64_t damaged_records = 0;
    bool timed = true;  // otherwise the order is the file's, which says nothing across rings
    bool has_samples = false;
    bool has_cpu_wide_switches = false;
    uint32_t last_record_type = 0;
};

OrderedRecords read_ordered_records(PerfFile& file);

}  // namespace cstrace::tracefile
