#include "base/bytes.h"

#include "base/error.h"

namespace cstrace {

std::string ByteReader::text(uint64_t size) {
    const std::string_view field = as_text(take(size));
    return std::string(field.substr(0, field.find('\0')));
}

void ByteReader::overrun(uint64_t wanted) const {
    fail("{} is cut short or damaged: it needs {} more bytes and has {}", what_, wanted, rest_.size());
}

}  // namespace cstrace
