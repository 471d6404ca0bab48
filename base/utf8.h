#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cstrace {

// Bytes that are not UTF-8 become U+FFFD, as they do in the JSON that we write.
std::string valid_utf8(std::string_view text);
// Some editors start a file with one.
std::string_view without_byte_order_mark(std::string_view text);
// As compilers count them: a line ends with LF, CR LF or a lone CR, and a byte order mark takes no column.
std::vector<std::string> source_lines(std::string_view text);

}  // namespace cstrace
