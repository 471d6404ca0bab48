// What a bug report from real hardware needs, gathered in one folder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/checks.h"

namespace cstrace::capture {

// The bundle's recording is of a program that runs exactly this many.
constexpr uint64_t known_program_instructions = 4004;

// Makes `folder`, and puts in it the checks, the topology, the plan, what the kernel has logged about trace, and a
// recording of a small program, with that program. Returns the recording's path, unless recording failed.
std::optional<std::string> write_bundle(const std::string& folder, const std::string& sysfs,
                                        const std::vector<Check>& checks);

}  // namespace cstrace::capture
