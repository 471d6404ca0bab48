// The AUXTRACE_INFO record of a cs_etm recording: the registers of each CPU's trace unit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_writer.h"
#include "tracefile/perf_writer.h"

namespace cstrace::tracefile {

struct AuxtraceInfo {
    uint32_t pmu_type = 0;
    bool snapshot = false;
    std::vector<TraceUnit> units;
};

// Version 1, which is the newest that perf 6.1 reads.
ByteWriter auxtrace_info_body(const AuxtraceInfo& info);
// Reads versions 0 to 2. Throws if the record describes another kind of trace, such as Intel PT.
AuxtraceInfo read_auxtrace_info(Bytes body, const std::string& path);

}  // namespace cstrace::tracefile
