// What sinks, drivers and recorders put among the trace.
#pragma once

#include <algorithm>

#include "base/bytes.h"

namespace cstrace::etm {

constexpr size_t frame_size = 16;

// The driver writes a barrier, four frame syncs, over the start of what it copies from a sink that has wrapped.
constexpr uint64_t barrier_half = 0x7fffffff7fffffff;

inline bool starts_with_barrier(Bytes frames) {
    return frames.size() >= frame_size && load<uint64_t>(frames.data()) == barrier_half &&
           load<uint64_t>(frames.data() + 8) == barrier_half;
}

// Recorders pad with zeros, and the TRBE driver skips to an aligned address with Ignore packets.
inline bool is_padding(Bytes bytes) {
    return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0 || byte == 0x70; });
}

}  // namespace cstrace::etm
