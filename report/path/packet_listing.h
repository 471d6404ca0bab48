#pragma once

#include <cstdint>
#include <optional>

#include "base/output.h"
#include "decode/decoder.h"

namespace cstrace::report {

// One packet a line, as text or as JSON, of one CPU or of all. Returns how many valid ones it wrote.
uint64_t write_packets(const tracefile::Trace& trace, decode::Decoder& decoder, std::optional<uint64_t> cpu, bool json,
                       Output& out);

}  // namespace cstrace::report
