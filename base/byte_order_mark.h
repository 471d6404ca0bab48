#pragma once

#include <string_view>

namespace cstrace {

// Editors on Windows start UTF-8 text with U+FEFF.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view mark = "\xef\xbb\xbf";
    return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

}  // namespace cstrace
