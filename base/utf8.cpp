#include "base/utf8.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace cstrace {

std::string valid_utf8(std::string_view text) {
    const bool is_ascii = std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
    return is_ascii ? std::string(text) : Json::parse(json_string(text)).get<std::string>();
}

std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view mark = "\xef\xbb\xbf";
    return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::vector<std::string> source_lines(std::string_view text) {
    std::string plain(without_byte_order_mark(text));
    for (size_t at = 0; (at = plain.find('\r', at)) != std::string::npos; ++at) {
        if (plain[at + 1] != '\n') plain[at] = '\n';
    }
    return lines_of(plain);
}

}  // namespace cstrace
