// The stored, mergeable form of a profile.
#pragma once

#include "analysis/calls/call_graph.h"
#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

// With `calls`, functions also get their inclusive counts, callers and callees. read_stored_profile() ignores those.
void write_profile_json(const decode::Profile& profile, Output& out, const analysis::CallGraph* calls = nullptr);
// The same, compressed with zstd.
void write_compressed_profile(const decode::Profile& profile, Output& out, const analysis::CallGraph* calls = nullptr);

}  // namespace cstrace::report
