#include "base/utf8.h"

#include <algorithm>

#include "base/json.h"

namespace cstrace {

std::string valid_utf8(std::string_view text) {
    const bool is_ascii = std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
    return is_ascii ? std::string(text) : Json::parse(json_string(text)).get<std::string>();
}

}  // namespace cstrace
