#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/output.h"
#include "decode/decoder.h"

namespace cstrace::report {

using PacketWalk = std::function<void(const std::function<void(const decode::Packet&)>&)>;
enum class PacketFormat : uint8_t { text, json_lines };

// One packet a line, of one CPU or of all. Returns how many of them were valid.
uint64_t write_packets(const tracefile::Trace& trace, const PacketWalk& walk, std::optional<uint64_t> cpu,
                       PacketFormat format, Output& out);

}  // namespace cstrace::report
