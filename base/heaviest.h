#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace cstrace {

// Keeps the `top` heaviest items (0: all), heaviest first and otherwise in their order. Returns how many there were.
template <typename Item, typename Weight>
size_t keep_heaviest(std::vector<Item>& items, size_t top, Weight weight) {
    std::vector<std::pair<uint64_t, size_t>> order;
    order.reserve(items.size());
    for (const Item& item : items) order.emplace_back(~uint64_t{weight(item)}, order.size());
    const size_t count = top == 0 ? items.size() : std::min(top, items.size());
    std::partial_sort(order.begin(), order.begin() + count, order.end());
    std::vector<Item> kept;
    for (size_t i = 0; i < count; ++i) kept.push_back(std::move(items[order[i].second]));
    items = std::move(kept);
    return order.size();
}

}  // namespace cstrace
