#include "decode/memory/region_history.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace cstrace::decode {
namespace {

// A version's fingerprint is the sum of these, so each must depend on every bit. The mixing is SplitMix64's.
uint64_t hash_region(const Region& region) {
    uint64_t hash = 0;
    for (const uint64_t word : {region.start, region.end, uint64_t{reinterpret_cast<uintptr_t>(region.code)}}) {
        hash += word + 0x9e3779b97f4a7c15;
        hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
        hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
        hash ^= hash >> 31;
    }
    return hash;
}

}  // namespace

std::span<const Region> RegionHistory::listed_at(size_t node) const {
    return {listings_.data() + list_starts_[node], listings_.data() + list_starts_[node + 1]};
}

// From the root down, since most code that runs is never replaced.
const Region* RegionHistory::find(uint64_t address, uint32_t version) const {
    const size_t leaf = first_leaf_ + version;
    for (int height = std::countr_zero(first_leaf_); height >= 0; --height) {
        const std::span<const Region> list = listed_at(leaf >> height);
        const auto region = std::ranges::upper_bound(list, address, {}, &Region::end);
        if (region != list.end() && region->start <= address) return &*region;
    }
    return nullptr;
}

std::vector<Region> RegionHistory::regions(uint32_t version) const {
    std::vector<Region> all;
    for (size_t node = first_leaf_ + version; node != 0; node /= 2)
        std::ranges::copy(listed_at(node), std::back_inserter(all));
    std::ranges::sort(all);
    return all;
}

std::span<const Region> RegionHistory::replaced(uint32_t first, uint32_t last) const {
    return {replaced_.data() + versions_[first].replaced_end, replaced_.data() + versions_[last].replaced_end};
}

void RegionHistory::Builder::insert(const Region& region) {
    if (region.start >= region.end) return;
    auto old = present_.lower_bound(region.start);
    // Neighbours with the same code become one region with it, or a block could not run from one into the next.
    Region joined = region;
    std::vector<Region> remainders;
    const uint32_t version = versions_.size() - 1;
    while (old != present_.end() && old->second.region.start <= region.end) {
        const auto [start, end, code] = old->second.region;
        if (code == region.code) {
            if (start <= region.start && end >= region.end) return;
            joined = {std::min(start, joined.start), std::max(end, joined.end), code};
        } else if (end == region.start || start == region.end) {
            ++old;
            continue;
        } else {
            if (start < region.start) remainders.push_back({start, region.start, code});
            if (end > region.end) remainders.push_back({region.end, end, code});
        }
        versions_.back().fingerprint -= hash_region(old->second.region);
        if (old->second.first_version != version)
            ended_.push_back({old->second.region, old->second.first_version, version});
        old = present_.erase(old);
    }
    add(joined);
    for (const Region& remainder : remainders) add(remainder);
}

void RegionHistory::Builder::add(const Region& region) {
    present_.emplace(region.end, Lifetime{region, static_cast<uint32_t>(versions_.size() - 1)});
    versions_.back().fingerprint += hash_region(region);
}

void RegionHistory::Builder::begin_version(std::span<const Region> replaced) {
    replaced_.insert(replaced_.end(), replaced.begin(), replaced.end());
    versions_.push_back({replaced_.size(), versions_.back().fingerprint});
}

std::vector<Region> RegionHistory::Builder::within(uint64_t start, uint64_t end) const {
    std::vector<Region> parts;
    for (auto each = present_.upper_bound(start); each != present_.end() && each->second.region.start < end; ++each) {
        const Region& region = each->second.region;
        parts.push_back({std::max(start, region.start), std::min(end, region.end), region.code});
    }
    return parts;
}

RegionHistory RegionHistory::Builder::finish() const {
    RegionHistory history;
    history.unmapped_ = unmapped_;
    history.versions_ = versions_;
    history.replaced_ = replaced_;
    const size_t leaves = history.first_leaf_ = std::bit_ceil(versions_.size());

    std::vector<std::pair<size_t, Region>> listings;
    const auto list = [&](const Lifetime& lifetime) {
        size_t low = leaves + lifetime.first_version;
        size_t high = leaves + std::min<size_t>(lifetime.end_version, leaves);
        for (; low < high; low /= 2, high /= 2) {
            if (low % 2 != 0) listings.emplace_back(low++, lifetime.region);
            if (high % 2 != 0) listings.emplace_back(--high, lifetime.region);
        }
    };
    for (const Lifetime& lifetime : ended_) list(lifetime);
    for (const auto& [end, lifetime] : present_) list(lifetime);
    std::ranges::sort(listings);

    history.list_starts_.resize(2 * leaves + 1);
    history.listings_.reserve(listings.size());
    for (const auto& [node, region] : listings) {
        ++history.list_starts_[node + 1];
        history.listings_.push_back(region);
    }
    std::partial_sum(history.list_starts_.begin(), history.list_starts_.end(), history.list_starts_.begin());
    return history;
}

}  // namespace cstrace::decode
