#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "analysis/path/selection.h"
#include "decode/profile.h"

namespace cstrace::analysis {

// The counts of one function in runs A and B.
struct FunctionInBoth {
    std::string binary;
    std::string name;
    std::array<uint64_t, 2> instructions{};
    std::array<uint64_t, 2> calls{};

    uint64_t difference() const { return std::ranges::max(instructions) - std::ranges::min(instructions); }
};

// The functions whose instruction counts differ, in the binaries that `selects` lets through.
std::vector<FunctionInBoth> find_count_differences(const std::array<decode::Profile, 2>& profiles,
                                                   const BinaryFilter& selects);

}  // namespace cstrace::analysis
