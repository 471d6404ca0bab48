// Calls as slices of time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "analysis/calls/function_table.h"
#include "analysis/calls/stack_timer.h"
#include "analysis/path/selection.h"

namespace cstrace::analysis {

// Hears of slices as they begin and end. Each thread has a track, and tracks are numbered from 0 as they appear.
class TimelineListener {
public:
    virtual ~TimelineListener() = default;
    // Comes first. `functions` has every function that a slice will name.
    virtual void on_start(const FunctionTable& functions, TimeUnit unit) = 0;
    virtual void on_track(const decode::Context& context) = 0;
    virtual void on_begin(size_t track, uint32_t function, uint64_t time) = 0;
    // Ends the innermost slice of the track.
    virtual void on_end(size_t track, uint64_t time) = 0;
    // Lies within the innermost slice of the track.
    virtual void on_wait(size_t track, const Wait& wait, uint64_t time) = 0;
    virtual void on_gap(size_t track, const decode::Gap& gap, uint64_t time) = 0;
    virtual void on_finish() = 0;
};

struct TimelineSummary {
    Resolution resolution;
    uint64_t slices = 0;
};

// Makes a slice of each call, down to `depth` levels. Selected functions become the outermost slices, and only frames
// in selected binaries get one. Walks the path twice. Throws if there is no slice.
TimelineSummary walk_timeline(const tracefile::Trace& trace, const Walk& walk, Selection selection, size_t depth,
                              TimelineListener& listener);

}  // namespace cstrace::analysis
