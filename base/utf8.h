#pragma once

#include <string>
#include <string_view>

namespace cstrace {

// Bytes that are not UTF-8 become U+FFFD, as they do in the JSON that we write.
std::string valid_utf8(std::string_view text);

}  // namespace cstrace
