#pragma once

#include <cstdint>

#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// An emulated recording is that of a machine with one CPU, whose sink is emptied whenever another thread runs.
constexpr uint8_t emulated_trace_id = 0x10;

// Where the code lies in the embedded image of QEMU's signal trampoline.
constexpr uint64_t trampoline_file_offset = 64;

// What the file says about that machine.
tracefile::RecordingStart describe_emulation(bool timestamps);

}  // namespace cstrace::capture
