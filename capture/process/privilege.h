#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <string>
#include <string_view>

namespace cstrace::capture {

inline bool is_root() { return ::geteuid() == 0; }

// Advice to a user who lacks a capability, such as "SYS_ADMIN". Root lacks them too, in a container or a service.
inline std::string how_to_gain(std::string_view capability) {
    if (!is_root()) return "run as root";
    return fmt::format("give cstrace CAP_{0} (in a container, --cap-add {0})", capability);
}

}  // namespace cstrace::capture
