#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace cstrace {

using Json = nlohmann::ordered_json;

// Ends in a newline. Names from traced programs need not be UTF-8, so bad bytes become U+FFFD and do not throw.
inline std::string json_text(const Json& value, int indent = 2) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

// With its quotes, for reports that are too long to build as a JSON value.
inline std::string json_string(std::string_view text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace cstrace
