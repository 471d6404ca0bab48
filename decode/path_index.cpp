#include "decode/path_index.h"

#include <algorithm>

namespace cstrace::decode {

std::span<const PathIndex::Appearance> PathIndex::appearances_of(ThreadKey thread) const {
    const auto found = appearances_.find(thread);
    return found == appearances_.end() ? std::span<const Appearance>() : found->second;
}

uint64_t PathIndex::executed_before(size_t stretch, ThreadKey thread) const {
    const std::span<const Appearance> all = appearances_of(thread);
    const auto next = std::ranges::lower_bound(all, stretch, {}, &Appearance::stretch);
    return next == all.begin() ? 0 : (next - 1)->executed;
}

size_t PathIndex::stretch_of(ThreadKey thread, uint64_t number) const {
    const std::span<const Appearance> all = appearances_of(thread);
    const auto found = std::ranges::lower_bound(all, number, {}, &Appearance::executed);
    return found == all.end() ? size() : found->stretch;
}

void PathIndex::add(Stretch stretch) {
    for (const auto& [thread, executed] : stretch.threads) appearances_[thread].push_back({size(), executed});
    stretches_.push_back(std::move(stretch));
}

}  // namespace cstrace::decode
