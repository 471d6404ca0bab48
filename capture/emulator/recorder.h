#pragma once

#include "capture/output/part_queue.h"
#include "capture/recording.h"

namespace cstrace::capture {

// Runs the request's command, with every AArch64 program in its tree under QEMU, and records the trace that an ETM
// would give of their user code. Besides ours, three kinds of process take part:
//
//   ExecFollower ──ptrace──▶ the command, and each QEMU that it leads to ──SharedChannel──▶ DrainProcess ──▶ perf.data
//        └──────────────────────── which processes end, and what cannot be traced ───────────────▲
RecordResult record_emulated(const RecordRequest& request, const Emulation& emulation, PartQueue* queue);

}  // namespace cstrace::capture
