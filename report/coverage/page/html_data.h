// The JSON that the HTML report's scripts read. Each source file has a block that is parsed only when that file is
// opened, which keeps a report of thousands of files quick.
#pragma once

#include "analysis/coverage/coverage.h"
#include "base/output.h"

namespace cstrace::report {

// Writes the blocks "data-report" and "data-functions", and "data-N" for the Nth row of the whole report: its files,
// then its binaries without lines.
void write_page_data(const analysis::Coverage& coverage, Output& out);

// The N of the file with that name.
size_t page_row_of(const analysis::Coverage& whole, const std::string& name);

}  // namespace cstrace::report
