#pragma once

#include <cstdint>
#include <map>
#include <utility>

namespace cstrace::capture::qemu {

// Ranges of addresses that do not overlap. A range that is split leaves its value in both parts.
template <typename Value>
class RangeMap {
public:
    struct Range {
        uint64_t start = 0;
        uint64_t end = 0;
        Value value;
    };

    // Null if no range holds `address`.
    const Range* find(uint64_t address) const {
        const auto range = by_end_.upper_bound(address);
        return range != by_end_.end() && range->second.start <= address ? &range->second : nullptr;
    }

    // Replaces whatever `range` overlaps.
    const Range& assign(Range range) {
        erase(range.start, range.end);
        const uint64_t end = range.end;
        return by_end_[end] = std::move(range);
    }

    // False if nothing was there.
    bool erase(uint64_t start, uint64_t end) {
        if (end <= start) return false;
        split(start);
        split(end);
        const size_t before = by_end_.size();
        by_end_.erase(by_end_.upper_bound(start), by_end_.upper_bound(end));
        return by_end_.size() != before;
    }

    void split(uint64_t address) {
        const auto range = by_end_.upper_bound(address);
        if (range == by_end_.end() || range->second.start >= address) return;
        by_end_[address] = {std::exchange(range->second.start, address), address, range->second.value};
    }

    // The start and end of the space between the ranges on either side of `address`, which no range holds.
    std::pair<uint64_t, uint64_t> space_around(uint64_t address) const {
        const auto next = by_end_.upper_bound(address);
        return {next != by_end_.begin() ? std::prev(next)->first : 0,
                next != by_end_.end() ? next->second.start : UINT64_MAX};
    }

private:
    std::map<uint64_t, Range> by_end_;
};

}  // namespace cstrace::capture::qemu
