#pragma once

#include <span>
#include <vector>

#include "decode/memory/code_library.h"

namespace cstrace::decode {

// What lies at an address.
struct CodeAt {
    Location location;
    Bytes bytes;                   // from there to the end of the mapping or the segment
    const Gap* absence = nullptr;  // why there are no more bytes than that
};

// The code that one process, the kernel or a snapshot's core can see at one time.
class AddressSpace {
public:
    // `unmapped` is the gap for an address outside every region, and must outlive this.
    explicit AddressSpace(const Gap& unmapped) : unmapped_(&unmapped) {}

    // Replaces whatever it overlaps.
    void insert(const Region& region);
    // The parts of existing regions in which `region` would replace other code.
    std::vector<Region> conflicts_with(const Region& region) const;

    CodeAt at(uint64_t address) const;
    std::span<const Region> regions() const { return regions_; }

    auto operator<=>(const AddressSpace&) const = default;

private:
    std::span<const Region> overlapping(const Region& region) const;

    const Gap* unmapped_;
    std::vector<Region> regions_;  // by address, not overlapping
};

}  // namespace cstrace::decode
