// How to read an A64 address packet without a branch on its kind, which no predictor could foresee.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "decode/stream/packets.h"

namespace cstrace::decode {

// By twice the header, plus the top bit of the next byte. Each field has its own array, so that it is one load from
// that index: the next packet cannot be started until this one's size is known.
struct AddressFormTable {
    template <typename Field>
    using Column = std::array<Field, 512>;

    Column<uint8_t> size{};       // 0 for any other packet
    Column<uint8_t> age{};        // of the earlier address
    Column<uint64_t> kept{};      // the bits that come from that address
    Column<uint64_t> in_place{};  // the payload's bits that need no shift
    Column<uint32_t> first{};     // those of its first byte, which move up by 2
    Column<uint32_t> second{};    // and of its second, which move up by 1
};

inline constexpr AddressFormTable address_forms = [] {
    using namespace etm::header;
    constexpr uint64_t all = ~uint64_t{0};
    AddressFormTable table;
    for (const size_t top_bit : {0, 1}) {
        const auto set = [&](size_t header, uint8_t size, uint64_t kept, uint64_t in_place, uint32_t second) {
            const size_t index = 2 * header + top_bit;
            table.size[index] = size;
            table.kept[index] = kept;
            table.in_place[index] = in_place;
            table.first[index] = size > 1 ? 0x7f : 0;
            table.second[index] = second;
        };
        for (uint8_t age = 0; age < 3; ++age) {
            set(exact_match + age, 1, all, 0, 0);
            table.age[2 * size_t{exact_match} + 2 * size_t{age} + top_bit] = age;
        }
        top_bit == 0 ? set(short_address_is0, 2, all << 9, 0, 0) : set(short_address_is0, 3, all << 17, 0, 0xff00);
        set(long_address_32_is0, 5, all << 32, 0xffff0000, 0x7f00);
        set(long_address_64_is0, 9, 0, all << 16, 0x7f00);
    }
    return table;
}();

class AddressPacket {
public:
    explicit AddressPacket(const uint8_t* packet)
        : packet_(packet), form_(std::rotl(load<uint16_t>(packet), 1) & 511U) {}

    // 0 if it is some other packet.
    size_t size() const { return address_forms.size[form_]; }
    uint64_t read(const AddressHistory::Borrowed& history) const {
        const auto payload = load<uint64_t>(packet_ + 1);
        const auto low = static_cast<uint32_t>(payload);
        const uint32_t shifted = 2 * (2 * (low & address_forms.first[form_]) + (low & address_forms.second[form_]));
        return (history.recent(address_forms.age[form_]) & address_forms.kept[form_]) +
               ((payload & address_forms.in_place[form_]) + shifted);
    }

private:
    const uint8_t* packet_;
    size_t form_;
};

}  // namespace cstrace::decode
