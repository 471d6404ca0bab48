// The stored, mergeable form of a profile.
#pragma once

#include <string>

#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

void write_profile_json(const decode::Profile& profile, Output& out);

// Throws if the file is no profile, is damaged, or has a newer version.
decode::Profile read_profile_json(const std::string& path);

// Whether `path` is a regular file that holds JSON rather than a trace.
bool is_profile_json(const std::string& path);

}  // namespace cstrace::report
