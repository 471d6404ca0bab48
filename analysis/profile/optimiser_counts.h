// A profile in the terms of compilers and of BOLT.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "decode/profile.h"

namespace cstrace::analysis {

// The only binary, or else the only one that is no library. Throws if there are several, or if
// the profile would be empty.
const decode::BinaryProfile& binary_to_optimise(const decode::Profile& profile);

// Counts by a pair of addresses, each less a base that the format defines.
using PairCounts = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;

// By the first and the last instruction of each range: optimisers take ranges with their ends included.
PairCounts ranges_above(uint64_t base, const decode::BinaryProfile& binary);
// By the source and the target of each taken branch. `outside` stands for every address in another binary.
PairCounts branches_above(uint64_t base, uint64_t outside, const decode::BinaryProfile& binary);

}  // namespace cstrace::analysis
