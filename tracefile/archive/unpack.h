// Traces as people send them: zipped, or compressed alone or in a tar file.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

namespace cstrace::tracefile {

// Whether `bytes` start as a zip, gzip, xz, bzip2 or zstd file does.
bool is_packed(Bytes bytes);

// Writes the plain files of a packed file into `folder`, which must be empty, and returns their names within it.
std::vector<std::string> unpack_files(const MappedFile& file, const std::string& path, const std::string& folder);

// `file` itself, or if it is packed, the one file in it.
std::shared_ptr<const MappedFile> unpack_only_file(std::shared_ptr<const MappedFile> file, const std::string& path);

}  // namespace cstrace::tracefile
