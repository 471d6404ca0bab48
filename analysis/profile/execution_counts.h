#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "decode/profile.h"

namespace cstrace::analysis {

// How often each instruction of one binary ran.
class ExecutionCounts {
public:
    ExecutionCounts() = default;
    explicit ExecutionCounts(const decode::BinaryProfile& binary);

    uint64_t at(uint64_t address) const;
    bool any_in(uint64_t start, uint64_t end) const;

private:
    std::vector<std::pair<uint64_t, uint64_t>> steps_;  // an address, and the count from there on
};

}  // namespace cstrace::analysis
