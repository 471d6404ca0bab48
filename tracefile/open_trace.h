#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracefile/code_sources.h"
#include "tracefile/samples.h"

namespace cstrace::tracefile {

// Reads a perf.data (a file, a directory, or "-" for standard input), a snapshot or an archive, told apart by content.
// Any of them may be zipped, or compressed with gzip, xz, bzip2 or zstd.
TraceOrSamples open_recording(const std::string& path, const CodeSources& sources = {});
// As open_recording(), but refuses a file of samples.
Trace open_trace(const std::string& path);

// What a bare buffer dump cannot say for itself, as typed on the command line.
struct RawDescription {
    std::vector<std::string> images;     // FILE@ADDRESS
    std::vector<std::string> registers;  // NAME=VALUE
    std::string protocol;                // empty: ETMv4
    std::string core;                    // empty: a Cortex-A
    std::optional<uint64_t> trace_id;    // none: every ID that is present
    bool unframed = false;
};

// The trace has one source, which stands for all that the dump may hold: decode::find_dump_layout() completes it.
Trace open_raw_dump(const std::string& path, const RawDescription& description);

}  // namespace cstrace::tracefile
