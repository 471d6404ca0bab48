#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace cstrace {

static_assert(std::endian::native == std::endian::little, "trace and its containers are read in place");

using Bytes = std::span<const uint8_t>;

// Unchecked and unaligned.
template <typename T>
T load(const uint8_t* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline Bytes as_bytes(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }

// Reads fields from untrusted bytes. Running past the end throws an Error that names `what`, which must outlive this.
class ByteReader {
public:
    ByteReader(Bytes bytes, std::string_view what) : rest_(bytes), what_(what) {}

    template <typename T>
    T read() {
        return load<T>(take(sizeof(T)).data());
    }
    Bytes take(uint64_t size) {
        if (size > rest_.size()) overrun(size);
        const Bytes taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }
    void skip(uint64_t size) { take(size); }
    // Takes `size` bytes and returns those before the first NUL.
    std::string text(uint64_t size);

    Bytes rest() const { return rest_; }
    size_t remaining() const { return rest_.size(); }

private:
    [[noreturn]] void overrun(uint64_t wanted) const;

    Bytes rest_;
    std::string_view what_;
};

}  // namespace cstrace
