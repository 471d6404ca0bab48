#pragma once

#include <cstddef>
#include <cstdint>

#include "analysis/path/selection.h"
#include "base/output.h"

namespace cstrace::report {

enum class TimeUnit : uint8_t { nanoseconds, ticks, instructions };

struct TimelineSummary {
    TimeUnit unit = TimeUnit::instructions;  // what a nanosecond of the timeline stands for
    uint64_t slices = 0;
};

// Writes each call as a slice, in the JSON trace event format, down to `depth` levels. Selected functions become the
// outermost slices, and only frames in selected binaries are drawn. Walks the path twice.
TimelineSummary write_timeline(const tracefile::Trace& trace, const analysis::Walk& walk, analysis::Selection selection,
                               size_t depth, Output& out);

}  // namespace cstrace::report
