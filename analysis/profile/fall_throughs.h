#pragma once

#include <compare>
#include <cstdint>
#include <map>

#include "decode/profile.h"

namespace cstrace::analysis {

// A64 instructions that ran in a row, from the target of one taken branch to the next taken branch.
struct FallThrough {
    uint64_t first = 0;
    uint64_t last = 0;
    bool after_call = false;  // it starts where a call returned

    auto operator<=>(const FallThrough&) const = default;
};

// BOLT infers the not-taken edges from these. The PLT is left out.
std::map<FallThrough, uint64_t> count_fall_throughs(const decode::BinaryProfile& binary);

}  // namespace cstrace::analysis
