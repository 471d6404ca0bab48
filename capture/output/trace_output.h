// Sends a recording to its destination, and says when to cut it into parts.
#pragma once

#include <chrono>
#include <vector>

#include "capture/output/part_queue.h"
#include "capture/request.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

class TraceOutput {
public:
    // What to do when a part is full, and the one before it is still being counted.
    enum class WhenBehind : uint8_t {
        drop,
        wait,
        never,  // each part is counted before the next is begun
    };

    // `queue` is null unless the destination is a Reduction.
    TraceOutput(const RecordRequest& request, tracefile::RecordingStart start, PartQueue* queue);
    // What a forked process must keep open to make one.
    static std::vector<int> descriptors(const RecordRequest& request, const PartQueue* queue);

    tracefile::PerfWriter& writer() { return writer_; }
    PartQueue* queue() const { return queue_; }
    void set(WhenBehind policy) { when_behind_ = policy; }
    // Where the kernel's code belongs.
    std::string kcore_directory() const;
    // Call it before each finish() of the writer.
    void add_losses(tracefile::RecordingEnd& end) const;

    bool has_part_for_each_snapshot() const;
    // How long the recorder may sleep without missing the end of a part.
    Duration time_left() const;
    bool is_part_due();
    // Once the sinks have been emptied for a part that is due. A period with no trace gets no file of its own.
    bool confirm_part();
    // These two follow the writer's finish(). `oldest_trace` is as in PerfWriter::begin_next_part().
    void next_part(uint64_t oldest_trace = UINT64_MAX);
    void close();

    // Whether this is a later part that no snapshot has been saved in, and so should not be finished.
    bool is_unused() const;

private:
    using Clock = std::chrono::steady_clock;

    tracefile::Destination destination() const;
    bool has_trace() const { return writer_.trace_bytes() != trace_before_part_; }

    const RecordRequest& request_;
    PartQueue* queue_;
    WhenBehind when_behind_ = WhenBehind::drop;
    uint64_t part_ = 1;
    tracefile::PerfWriter writer_;
    uint64_t trace_before_part_ = 0;
    uint64_t preface_size_ = 0;   // of this part
    uint64_t dropped_parts_ = 0;  // since the last that was counted
    std::optional<Duration> period_;
    Clock::time_point period_start_ = Clock::now();
};

}  // namespace cstrace::capture
