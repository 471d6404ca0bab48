#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace cstrace {

using Json = nlohmann::ordered_json;

// Ends in a newline. Names from traced programs need not be UTF-8, so bad bytes become U+FFFD and do not throw.
inline std::string json_text(const Json& value, int indent = 2) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace cstrace
