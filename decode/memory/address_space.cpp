#include "decode/memory/address_space.h"

#include <algorithm>

namespace cstrace::decode {

CodeAt AddressSpace::at(uint64_t address) const {
    const auto hiding = std::ranges::upper_bound(overlay_, address, {}, &Region::end);
    const bool hidden = hiding != overlay_.end() && hiding->start <= address;
    const Region* region = hidden ? &*hiding : history_->find(address, version_);
    if (region == nullptr) return {{nullptr, address}, {}, &history_->unmapped()};
    const uint64_t end = hidden || hiding == overlay_.end() ? region->end : std::min(region->end, hiding->start);
    const Location location = region->code->locate(address);
    const Bytes bytes = location.binary->image ? location.binary->image->code_at(location.address) : Bytes();
    return {location, bytes.first(std::min<uint64_t>(bytes.size(), end - address)), &location.binary->absence};
}

}  // namespace cstrace::decode
