// What GDB reads with qXfer.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gdbserver/target.h"

namespace cstrace::gdbserver {

struct RegisterDescription {
    std::string name;
    size_t size = 0;  // in bytes
    std::string_view type;
    std::string_view feature;
};

// By their numbers in the protocol.
const std::vector<RegisterDescription>& register_descriptions();

// Nothing for an object that we do not have.
std::optional<std::string> make_document(Target& target, std::string_view object);

}  // namespace cstrace::gdbserver
