#pragma once

#include <memory_resource>
#include <vector>

#include "base/flat_map.h"
#include "decode/events.h"

namespace cstrace::decode {

// Numbers the different groups of runs that one decoding thread has met.
class GroupTable {
public:
    // A new group's list of blocks is copied.
    uint32_t id_of(const RunGroup& group);

    std::span<const RunGroup> all() const { return groups_; }
    uint32_t instructions_of(uint32_t id) const { return instructions_[id]; }

    void clear();

private:
    std::pmr::monotonic_buffer_resource block_lists_{huge_page_resource()};
    LargeVector<RunGroup> groups_;
    std::vector<uint32_t> instructions_;  // apart from the groups, so that summing them reads few cache lines
    FlatMap<WordKey, uint32_t> ids_;      // by hash, and plus 1
};

}  // namespace cstrace::decode
