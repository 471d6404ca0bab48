// Arm's debug and trace snapshot: a directory of INI files, trace buffers and memory dumps.
#pragma once

#include <string>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

bool is_snapshot(const std::string& directory);
Trace read_snapshot(const std::string& directory);
// The paths of its INI files and trace buffers.
std::vector<std::string> snapshot_files(const std::string& directory);

}  // namespace cstrace::tracefile
