// Arm's debug and trace snapshot: a directory of INI files, trace buffers and memory dumps.
#pragma once

#include <string>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

bool is_snapshot(const std::string& directory);
Trace read_snapshot(const std::string& directory);

}  // namespace cstrace::tracefile
