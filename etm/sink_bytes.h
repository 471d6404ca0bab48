// What sinks, drivers and recorders put among the trace.
#pragma once

#include <algorithm>

#include "base/bytes.h"
#include "etm/packet_headers.h"

namespace cstrace::etm {

constexpr size_t frame_size = 16;

// The trace IDs that name no source.
namespace trace_id {
constexpr uint8_t null = 0x00, flush = 0x7b, trigger = 0x7d, sync = 0x7f;
constexpr uint8_t highest = 0x6f;  // of those that do
}  // namespace trace_id

// A trace port sends these between frames, and the half one also within a frame.
constexpr uint32_t full_frame_sync = 0x7fffffff;
constexpr uint16_t half_frame_sync = 0x7fff;

// The driver writes a barrier, four frame syncs, over the start of what it copies from a sink that has wrapped.
constexpr uint64_t barrier_half = uint64_t{full_frame_sync} << 32 | full_frame_sync;

inline bool starts_with_barrier(Bytes frames) {
    return frames.size() >= frame_size && load<uint64_t>(frames.data()) == barrier_half &&
           load<uint64_t>(frames.data() + 8) == barrier_half;
}

// Recorders pad with zeros, and the TRBE driver skips to an aligned address with Ignore packets.
inline bool is_padding(Bytes bytes) {
    return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0 || byte == header::ignore; });
}

}  // namespace cstrace::etm
