#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "base/bytes.h"

namespace cstrace {

// The counterpart of ByteReader.
class ByteWriter {
public:
    template <typename... Fields>
    ByteWriter& put(const Fields&... fields) {
        static_assert((std::is_trivially_copyable_v<Fields> && ...));
        (append({reinterpret_cast<const uint8_t*>(&fields), sizeof fields}), ...);
        return *this;
    }
    ByteWriter& append(Bytes bytes) {
        bytes_.append(as_text(bytes));
        return *this;
    }
    ByteWriter& zeros(size_t count) {
        bytes_.append(count, '\0');
        return *this;
    }
    // Pads with zeros to a multiple of 8 bytes.
    ByteWriter& align() { return zeros(-bytes_.size() % 8); }
    ByteWriter& c_string(std::string_view text) { return append(as_bytes(text)).zeros(1); }

    Bytes bytes() const { return as_bytes(bytes_); }
    size_t size() const { return bytes_.size(); }
    void clear() { bytes_.clear(); }

private:
    std::string bytes_;
};

}  // namespace cstrace
