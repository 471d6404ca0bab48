#pragma once

#include <string>
#include <vector>

#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

// Source and disassembly with counts, for each function that `name` means. Throws if none ran, or its binary is absent.
void write_annotation(const decode::Profile& profile, const std::string& name,
                      const std::vector<std::string>& source_roots, Output& out);

}  // namespace cstrace::report
