// Reads the JSON that `cstrace profile --format json` writes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "decode/profile.h"

namespace cstrace::analysis {

constexpr std::string_view profile_format = "cstrace-profile";
constexpr uint64_t profile_version = 1;

inline bool is_compressed_profile_name(std::string_view path) { return path.ends_with(".json.zst"); }

// Whether `path` is a regular file that holds JSON, plain or compressed with zstd, rather than a trace.
bool is_stored_profile(const std::string& path);

// Throws if the file is no profile, is damaged, or has a newer version.
decode::Profile read_stored_profile(const std::string& path);
// The same for plain JSON in memory, which messages call `path`.
decode::Profile parse_stored_profile(std::string_view text, const std::string& path);

}  // namespace cstrace::analysis
