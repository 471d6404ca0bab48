// Small reads from sysfs, where a missing file is an answer and no error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cstrace::topology {

using Path = std::filesystem::path;

// Sorted so that "etm2" comes before "etm10".
std::vector<Path> entries_of(const Path& directory);
// With symbolic links followed; empty if it leads nowhere.
Path resolved(const Path& path);
bool is_present(const Path& path);
// Trimmed; empty if it cannot be read.
std::string text_in(const Path& file);
std::optional<uint64_t> number_in(const Path& file);

}  // namespace cstrace::topology
