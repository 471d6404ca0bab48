// Which code lay at which addresses in each version of one program's memory.
//
// A new version begins whenever code is replaced. Each region is kept once, with the versions that have it:
//
//     version 2   | app        | b.so   |      | page' |
//     version 1   | (the same) | (same) |      | page  |
//     version 0   | (the same) | a.so      |   | (same)|
//                 +-------------------------------------> address
//
// So n changes cost O(n log n) memory at worst, and not a copy of the whole address space each. To find a region, the
// versions are the leaves of a binary tree, and a region is listed at the few tree nodes that together span its
// versions. The lists between the root and one leaf then hold that version's regions, each list sorted by address.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "tracefile/gap.h"

namespace cstrace::decode {

class LoadedCode;

// Code that lies at [start, end) at run time.
struct Region {
    uint64_t start = 0;
    uint64_t end = 0;
    const LoadedCode* code = nullptr;

    auto operator<=>(const Region&) const = default;
};

class RegionHistory {
public:
    class Builder;

    // Null if nothing is mapped there.
    const Region* find(uint64_t address, uint32_t version) const;
    // By address.
    std::vector<Region> regions(uint32_t version) const;
    // The old code that the versions after `first`, up to and including `last`, replaced.
    std::span<const Region> replaced(uint32_t first, uint32_t last) const;
    // Equal for versions that have equal regions.
    uint64_t fingerprint(uint32_t version) const { return versions_[version].fingerprint; }

    uint32_t version_count() const { return versions_.size(); }
    size_t region_count() const { return listings_.size(); }
    // The gap for an address outside every region.
    const tracefile::Gap& unmapped() const { return *unmapped_; }

    auto operator<=>(const RegionHistory&) const = default;

private:
    struct Version {
        size_t replaced_end = 0;  // the size of `replaced_` with this version's
        uint64_t fingerprint = 0;

        auto operator<=>(const Version&) const = default;
    };

    std::span<const Region> listed_at(size_t node) const;

    const tracefile::Gap* unmapped_ = nullptr;
    std::vector<Version> versions_;
    std::vector<Region> replaced_;
    // The root is node 1, the children of node n are 2n and 2n + 1, and version v is node first_leaf_ + v.
    size_t first_leaf_ = 1;
    std::vector<size_t> list_starts_;  // by node, into `listings_`
    std::vector<Region> listings_;
};

class RegionHistory::Builder {
public:
    // `unmapped` must outlive the history.
    explicit Builder(const tracefile::Gap& unmapped) : unmapped_(&unmapped) {}

    // Takes the place of whatever it overlaps, within the present version.
    void insert(const Region& region);
    // The next insert() is the first of a new version, in which the `replaced` parts of regions have other code.
    void begin_version(std::span<const Region> replaced);

    // The parts of the present regions that lie within [start, end), by address.
    std::vector<Region> within(uint64_t start, uint64_t end) const;
    bool empty() const { return present_.empty(); }

    RegionHistory finish() const;

private:
    struct Lifetime {
        Region region;
        uint32_t first_version = 0;
        uint32_t end_version = UINT32_MAX;
    };

    void add(const Region& region);

    const tracefile::Gap* unmapped_;
    std::map<uint64_t, Lifetime> present_;  // by end address
    std::vector<Lifetime> ended_;
    std::vector<Version> versions_{1};
    std::vector<Region> replaced_;
};

}  // namespace cstrace::decode
