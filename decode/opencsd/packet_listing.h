#pragma once

#include "decode/decoder.h"

namespace cstrace::decode {

// Decoder::list_packets.
void list_trace_packets(const tracefile::Trace& trace, const std::function<void(const Packet&)>& on_packet);

}  // namespace cstrace::decode
