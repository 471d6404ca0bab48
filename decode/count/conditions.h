#pragma once

#include <functional>

#include "decode/profile.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Gives the binaries of `profile`, which was decoded from `trace`, the outcomes that its recorder counted for
// conditions with no branch. With `keep`, only those of the processes that it accepts.
void add_conditions(Profile& profile, const tracefile::Trace& trace,
                    const std::function<bool(const tracefile::ProcessConditions&)>& keep = {});

}  // namespace cstrace::decode
