#pragma once

#include <memory>
#include <vector>

#include "decode/memory/code_library.h"

namespace cstrace::decode {

// What lies at an address.
struct CodeAt {
    Location location;
    Bytes bytes;                   // from there to the end of the mapping or the segment
    const Gap* absence = nullptr;  // why there are no more bytes than that
};

// The code that one process, the kernel or a snapshot's core can see at one time: one version of a history.
class AddressSpace {
public:
    // Has no code. `unmapped` is the gap for every address, and must outlive this.
    explicit AddressSpace(const Gap& unmapped) : AddressSpace(RegionHistory::Builder(unmapped)) {}
    // The first version.
    explicit AddressSpace(const RegionHistory::Builder& regions)
        : history_(std::make_shared<const RegionHistory>(regions.finish())) {}
    // `overlay` hides parts of the version. It is sorted by address, and its regions do not overlap.
    AddressSpace(std::shared_ptr<const RegionHistory> history, uint32_t version, std::vector<Region> overlay = {})
        : history_(std::move(history)), version_(version), overlay_(std::move(overlay)) {}

    CodeAt at(uint64_t address) const;
    // By address, and without the overlay.
    std::vector<Region> regions() const { return history_->regions(version_); }

    const std::shared_ptr<const RegionHistory>& history() const { return history_; }
    uint32_t version() const { return version_; }

    auto operator<=>(const AddressSpace&) const = default;

private:
    std::shared_ptr<const RegionHistory> history_;
    uint32_t version_ = 0;
    std::vector<Region> overlay_;
};

}  // namespace cstrace::decode
