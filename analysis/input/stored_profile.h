// Reads the JSON that `cstrace profile --format json` writes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "decode/profile.h"

namespace cstrace::analysis {

constexpr std::string_view profile_format = "cstrace-profile";
constexpr uint64_t profile_version = 1;

// Whether `path` is a regular file that holds JSON rather than a trace.
bool is_stored_profile(const std::string& path);

// Throws if the file is no profile, is damaged, or has a newer version.
decode::Profile read_stored_profile(const std::string& path);

}  // namespace cstrace::analysis
