#pragma once

#include "capture/recording.h"

namespace cstrace::capture {

// Records CoreSight trace through the kernel. The result has only its status and notes.
RecordResult record_trace(const RecordRequest& request, const Tracing& tracing);

std::string describe_trace_plan(const RecordRequest& request, const Tracing& tracing);

}  // namespace cstrace::capture
