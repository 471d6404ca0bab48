#include "decode/block/group_table.h"

#include <algorithm>
#include <bit>

namespace cstrace::decode {
namespace {

uint64_t hash_of(const RunGroup& group) {
    uint64_t hash = reinterpret_cast<uintptr_t>(group.branched_from) + (uint64_t{group.taken} << 40);
    for (const Block* block : std::span(group.blocks, group.size))
        hash = std::rotl(hash * 0x9e3779b97f4a7c15, 29) ^ reinterpret_cast<uintptr_t>(block);
    return hash;
}

bool has_same_runs(const RunGroup& one, const RunGroup& other) {
    return one.taken == other.taken && one.branched_from == other.branched_from &&
           std::ranges::equal(std::span(one.blocks, one.size), std::span(other.blocks, other.size));
}

}  // namespace

uint32_t GroupTable::id_of(const RunGroup& group) {
    // Groups whose hashes collide take the keys that follow.
    for (uint64_t key = hash_of(group) | 1;; key += 2) {
        uint32_t& known = ids_[{key}];
        if (known == 0) {
            auto* const blocks = std::pmr::polymorphic_allocator<const Block*>(&block_lists_).allocate(group.size);
            std::copy_n(group.blocks, group.size, blocks);
            groups_.emplace_back(group).blocks = blocks;
            instructions_.push_back(group.instructions);
            known = groups_.size();
        } else if (!has_same_runs(groups_[known - 1], group)) {
            continue;
        }
        return known - 1;
    }
}

void GroupTable::clear() {
    groups_.clear();
    instructions_.clear();
    ids_ = {};
    block_lists_.release();
}

}  // namespace cstrace::decode
