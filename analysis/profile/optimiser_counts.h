// A profile in the terms of compilers and of BOLT.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "decode/profile.h"

namespace cstrace::analysis {

// The only binary, or else the only one that is no library. Throws if there are several, or if
// the profile would be empty.
const decode::BinaryProfile& binary_to_optimise(const decode::Profile& profile);

// Turns an address in a binary into the number that a format has for it.
using Rebase = std::function<uint64_t(uint64_t)>;
Rebase counted_from(uint64_t base);
// `image` must outlive the result.
Rebase file_offsets_in(const disasm::Image& image);

// Counts by a pair of such numbers.
using PairCounts = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;

// By the first and the last instruction of each range: optimisers take ranges with their ends included.
PairCounts range_counts(const decode::BinaryProfile& binary, const Rebase& rebase);
// By the source and the target of each taken branch. `outside` stands for every address in another binary.
PairCounts branch_counts(const decode::BinaryProfile& binary, const Rebase& rebase, uint64_t outside);

}  // namespace cstrace::analysis
