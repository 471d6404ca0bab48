#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace cstrace {

// A problem that the user can act on. The message names the cause, the file or device, and the fix.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// A check that the user asked for has failed. The input itself may be fine.
class CheckFailed : public Error {
public:
    using Error::Error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// As fail(), followed by ": " and the text for errno.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
    const int code = errno;
    fail("{}: {}", fmt::format(format, std::forward<Args>(args)...), std::strerror(code));
}

}  // namespace cstrace
