// How to read an A64 address packet without a branch on its kind, which no predictor could foresee.
#pragma once

#include <array>
#include <cstdint>

#include "decode/stream/packets.h"

namespace cstrace::decode {

struct alignas(32) AddressForm {
    uint64_t kept = 0;      // the bits that come from an earlier address
    uint64_t in_place = 0;  // the payload's bits that need no shift
    uint32_t shifted = 0;   // the address's bits that come from the payload's first two bytes
    uint32_t size = 0;      // 0 for any other packet
    uint32_t age = 0;       // of the earlier address

    uint64_t read(const uint8_t* packet, const AddressHistory& history) const {
        const auto payload = load<uint64_t>(packet + 1);
        const uint64_t low = (payload & 0x7f) << 2 | (payload & 0xff00) << 1;
        return (history.recent(age) & kept) | (payload & in_place) | (low & shifted);
    }
};

// By the header, and then the top bit of the next byte.
inline constexpr auto address_forms = [] {
    constexpr uint64_t all = ~uint64_t{0};
    std::array<AddressForm, 2 * etm::header::first_atom> forms{};
    for (const size_t top_bit : {0, 1}) {
        for (uint32_t age = 0; age < 3; ++age)
            forms[2 * (etm::header::exact_match + age) + top_bit] = {all, 0, 0, 1, age};
        forms[2 * etm::header::short_address_is0 + top_bit] =
            top_bit == 0 ? AddressForm{all << 9, 0, 0x1fc, 2} : AddressForm{all << 17, 0, 0x1fffc, 3};
        forms[2 * etm::header::long_address_32_is0 + top_bit] = {all << 32, 0xffff0000, 0xfffc, 5};
        forms[2 * etm::header::long_address_64_is0 + top_bit] = {0, all << 16, 0xfffc, 9};
    }
    return forms;
}();

// For any packet but atoms.
inline const AddressForm& address_form_of(const uint8_t* packet) {
    return address_forms[2 * packet[0] + (packet[1] >> 7)];
}

}  // namespace cstrace::decode
