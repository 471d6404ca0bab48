#pragma once

#include "capture/output/part_queue.h"
#include "capture/recording.h"

namespace cstrace::capture {

// Records CoreSight trace through the kernel. The result has no fragments or gaps yet. `queue` is for a Reduction.
RecordResult record_trace(const RecordRequest& request, const Tracing& tracing, PartQueue* queue);

std::string describe_trace_plan(const RecordRequest& request, const Tracing& tracing);

}  // namespace cstrace::capture
