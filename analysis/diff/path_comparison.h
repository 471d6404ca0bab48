// Finds where two runs part, holding neither in memory: a first walk keeps a hash for each stretch of each thread, and
// a second keeps the segments of the first stretch whose hashes differ.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diff/segments.h"

namespace cstrace::analysis {

struct TracedRun {
    const tracefile::Trace& trace;
    Walk walk;
};

// Two threads with the same place in the order of creation.
struct ThreadPair {
    struct Side {
        ThreadKey thread;
        std::string name;
        std::optional<Segment> last_shared;
        std::optional<Segment> first_different;  // nothing if the thread has ended
    };

    std::array<std::optional<Side>, 2> sides;  // nothing if that run has fewer threads
    bool same = false;
    uint64_t shared_segments = 0;
    // For threads that differ, the gap that comes before the first difference and may be its only cause.
    std::optional<decode::Gap> stopped_by;
    size_t stopped_side = 0;
};

std::vector<ThreadPair> compare_paths(const std::array<TracedRun, 2>& runs, const BinaryFilter& binary);

}  // namespace cstrace::analysis
