#include "decode/memory/address_space.h"

#include <algorithm>

namespace cstrace::decode {

std::span<const Region> AddressSpace::overlapping(const Region& region) const {
    const auto first = std::ranges::upper_bound(regions_, region.start, {}, &Region::end);
    return {first, std::ranges::lower_bound(first, regions_.end(), region.end, {}, &Region::start)};
}

void AddressSpace::insert(const Region& region) {
    if (region.start >= region.end) return;
    const std::span<const Region> old = overlapping(region);
    std::vector<Region> replacement{region};
    if (!old.empty() && old.front().start < region.start) {
        replacement.insert(replacement.begin(), {old.front().start, region.start, old.front().code});
    }
    if (!old.empty() && old.back().end > region.end)
        replacement.push_back({region.end, old.back().end, old.back().code});
    // Parts of one mapping must stay one region, or a block could not run from one into the next.
    for (size_t i = replacement.size() - 1; i > 0; --i) {
        if (replacement[i].code != replacement[i - 1].code) continue;
        replacement[i - 1].end = replacement[i].end;
        replacement.erase(replacement.begin() + static_cast<ptrdiff_t>(i));
    }
    const auto first = regions_.begin() + (old.data() - regions_.data());
    regions_.insert(regions_.erase(first, first + std::ssize(old)), replacement.begin(), replacement.end());
}

std::vector<Region> AddressSpace::conflicts_with(const Region& region) const {
    std::vector<Region> conflicts;
    for (const Region& old : overlapping(region)) {
        if (old.code == region.code) continue;
        conflicts.push_back({std::max(old.start, region.start), std::min(old.end, region.end), old.code});
    }
    return conflicts;
}

CodeAt AddressSpace::at(uint64_t address) const {
    const auto region = std::ranges::upper_bound(regions_, address, {}, &Region::end);
    if (region == regions_.end() || region->start > address) return {{nullptr, address}, {}, unmapped_};
    const Location location = region->code->locate(address);
    const Bytes bytes = location.binary->image ? location.binary->image->code_at(location.address) : Bytes();
    return {location, bytes.first(std::min<uint64_t>(bytes.size(), region->end - address)), &location.binary->absence};
}

}  // namespace cstrace::decode
