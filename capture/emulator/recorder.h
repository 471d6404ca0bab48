#pragma once

#include "capture/recording.h"

namespace cstrace::capture {

// Runs the request's command under qemu-aarch64, and records the trace that an ETM would give of its user code.
RecordResult record_emulated(const RecordRequest& request, const Emulation& emulation);

}  // namespace cstrace::capture
