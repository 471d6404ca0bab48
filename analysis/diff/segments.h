// The path in a form that two runs can share: the same whatever the load addresses, and wherever interrupts came.
#pragma once

#include <cstdint>
#include <functional>

#include "analysis/path/selection.h"
#include "analysis/path/thread_key.h"

namespace cstrace::analysis {

// Consecutive instructions, from where a branch led up to the next one.
struct Segment {
    enum class End : uint8_t {
        not_taken,
        taken,
        diverted,  // with no branch, as by a signal
        finished,  // the thread's trace ends
    };

    uint64_t first_key = 0;  // equal for the same instruction of the same build
    uint64_t last_key = 0;
    End end = End::finished;
    uint64_t number = 0;  // the thread's own number for the last instruction
    decode::Location first;
    decode::Location last;

    bool matches(const Segment& other) const {
        return first_key == other.first_key && last_key == other.last_key && end == other.end;
    }
};

// Takes the segments of one thread.
class SegmentListener {
public:
    virtual ~SegmentListener() = default;
    virtual void on_segment(const Segment& segment) = 0;
    // A gap comes before the segment that follows the loss.
    virtual void on_gap(const decode::Gap& /*gap*/) {}
};

// Leaves out the handlers of interrupts and faults, and binaries that `binary` refuses. `listener_for` is asked once
// for each thread.
void walk_segments(const Walk& walk, const BinaryFilter& binary,
                   const std::function<SegmentListener&(const decode::Context&)>& listener_for);

}  // namespace cstrace::analysis
