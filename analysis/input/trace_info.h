// What a trace file is, and what became of each of its bytes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/input/trace_input.h"

namespace cstrace::analysis {

struct TraceInfo {
    struct FoundBinary {
        std::string path;
        std::string build_id;
        std::string file;  // where it was read from; empty if it came with the trace
        bool has_symbols = false;
        bool has_lines = false;
        uint64_t instructions = 0;
    };
    struct MissingBinary {
        std::string path;
        std::string build_id;
        std::string problem;
        uint64_t gaps = 0;  // how often the trace ran into this binary
    };
    struct Source {
        tracefile::Source unit;
        uint64_t instructions = 0;
    };

    std::string path;
    tracefile::Origin origin;
    uint64_t file_bytes = 0;  // of the perf.data, or of a snapshot's buffers
    uint64_t fragments = 0;
    decode::ByteAccount account;
    std::vector<Source> sources;
    // `threads`, `found` and `missing` are sorted, heaviest first.
    std::vector<decode::ThreadCount> threads;
    std::vector<FoundBinary> found;
    std::vector<MissingBinary> missing;
    decode::GapCounts gaps;
    std::string why_empty;  // empty if any instruction was decoded

    bool complete() const { return gaps.empty() && why_empty.empty(); }
};

// Decodes all of `input`. Only the chosen binaries are listed.
TraceInfo gather_info(TraceInput& input);

}  // namespace cstrace::analysis
