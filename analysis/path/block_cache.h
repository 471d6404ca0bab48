#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "base/huge_pages.h"
#include "decode/events.h"

namespace cstrace::analysis {

// The ID of part of a block, where a selected path starts or ends inside one.
constexpr uint32_t partial_block = std::numeric_limits<uint32_t>::max();

// What a listener works out once for each block. Block IDs hold for one walk only.
template <typename Facts>
class BlockCache {
public:
    // The reference holds until the next call.
    template <typename Make>
    Facts& get(const decode::Block& block, Make make) {
        if (block.id < facts_.size() && facts_[block.id]) [[likely]] {
            return *facts_[block.id];
        }
        return add(block, make);
    }

private:
    template <typename Make>
    [[gnu::noinline]] Facts& add(const decode::Block& block, Make make) {
        if (block.id == partial_block) return partial_.emplace(make());
        if (block.id >= facts_.size()) facts_.resize(block.id + 1);
        return facts_[block.id].emplace(make());
    }

    LargeVector<std::optional<Facts>> facts_;
    std::optional<Facts> partial_;
};

}  // namespace cstrace::analysis
