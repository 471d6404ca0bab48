// The fields of variable length that DWARF, .eh_frame and .ARM.attributes share.
#pragma once

#include <algorithm>

#include "base/bytes.h"

namespace cstrace::disasm::dwarf {

inline uint64_t read_leb128(ByteReader& reader, bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        const auto byte = reader.read<uint8_t>();
        if (shift < 64) value |= uint64_t{byte & 0x7fU} << shift;
        if ((byte & 0x80) != 0) continue;
        return is_signed && (byte & 0x40) != 0 && shift < 57 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
}

inline std::string_view read_c_string(ByteReader& reader) {
    const std::string_view text = as_text(reader.take(std::min(as_text(reader.rest()).find('\0'), reader.remaining())));
    reader.skip(1);
    return text;
}

}  // namespace cstrace::disasm::dwarf
