#pragma once

#include <memory>
#include <string>

#include "base/files.h"

namespace cstrace::tracefile {

// Maps a file that the user named. Standard input ("-") and pipes are first copied to a nameless temporary file.
std::shared_ptr<const MappedFile> map_input(const std::string& path);

// For messages.
inline std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace cstrace::tracefile
