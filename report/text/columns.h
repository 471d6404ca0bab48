#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/output.h"

namespace cstrace::report {

// Text in aligned columns under a heading. A column with nothing in it is left out.
class Columns {
public:
    // The first `numeric` columns are aligned to the right.
    Columns(std::vector<std::string> headings, size_t numeric) : rows_{std::move(headings)}, numeric_(numeric) {}

    void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
    // Starts with a blank line, and writes nothing if there are no rows. `total` is how many there could have been.
    void write(Output& out, std::string_view title = "", size_t total = 0) const;

private:
    std::vector<std::vector<std::string>> rows_;
    size_t numeric_;
};

// "12.5%". Only all is "100%", and only none is "0%".
std::string share_text(uint64_t part, uint64_t whole);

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

}  // namespace cstrace::report
