#pragma once

#include "decode/events.h"

namespace cstrace::analysis {

// In bytes.
uint32_t size_of_first(const decode::Block& block, uint64_t instructions);
// The instructions of `block` from index `begin` up to `end`.
decode::Block part_of(const decode::Block& block, uint64_t begin, uint64_t end);

}  // namespace cstrace::analysis
