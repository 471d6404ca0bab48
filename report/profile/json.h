// The stored, mergeable form of a profile.
#pragma once

#include <string>

#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

struct CallGraph;

// With `calls`, functions also get their inclusive counts, callers and callees. Those are not read back.
void write_profile_json(const decode::Profile& profile, Output& out, const CallGraph* calls = nullptr);

// Throws if the file is no profile, is damaged, or has a newer version.
decode::Profile read_profile_json(const std::string& path);

// Whether `path` is a regular file that holds JSON rather than a trace.
bool is_profile_json(const std::string& path);

}  // namespace cstrace::report
