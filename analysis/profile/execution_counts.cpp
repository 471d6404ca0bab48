#include "analysis/profile/execution_counts.h"

#include <algorithm>

namespace cstrace::analysis {

ExecutionCounts::ExecutionCounts(const decode::BinaryProfile& binary) {
    std::vector<std::pair<uint64_t, uint64_t>> changes;  // a decrease is stored negated, and wraps around when added
    changes.reserve(2 * binary.ranges.size());
    for (const decode::RangeCount& range : binary.ranges) {
        changes.emplace_back(range.start, range.count);
        changes.emplace_back(range.end, -range.count);
    }
    std::ranges::sort(changes);
    uint64_t count = 0;
    for (const auto& [address, change] : changes) {
        count += change;
        if (!steps_.empty() && steps_.back().first == address) steps_.pop_back();
        steps_.emplace_back(address, count);
    }
}

uint64_t ExecutionCounts::at(uint64_t address) const {
    const auto after = std::ranges::upper_bound(steps_, address, {}, &std::pair<uint64_t, uint64_t>::first);
    return after == steps_.begin() ? 0 : std::prev(after)->second;
}

bool ExecutionCounts::any_in(uint64_t start, uint64_t end) const {
    auto step = std::ranges::upper_bound(steps_, start, {}, &std::pair<uint64_t, uint64_t>::first);
    for (; step != steps_.end() && step->first < end; ++step) {
        if (step->second != 0) return true;
    }
    return at(start) != 0;
}

}  // namespace cstrace::analysis
