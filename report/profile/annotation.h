#pragma once

#include <string>
#include <vector>

#include "analysis/profile/annotation.h"
#include "base/output.h"
#include "report/text/source_quoter.h"

namespace cstrace::report {

// Source and disassembly with counts. Shares are of `all_instructions`.
void write_annotation(const std::vector<analysis::AnnotatedFunction>& functions, uint64_t all_instructions,
                      const SourceSearch& sources, Output& out);

}  // namespace cstrace::report
