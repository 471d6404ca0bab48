#pragma once

#include <string>
#include <vector>

#include "analysis/path/selection.h"
#include "base/output.h"

namespace cstrace::report {

struct ListingOptions {
    bool disassemble = false;  // one line an instruction, not one a run
    bool source = false;
    std::vector<std::string> source_roots;
};

// The path, as text.
void write_listing(const tracefile::Trace& trace, const analysis::SelectedWalk& walk, const ListingOptions& options,
                   Output& out);

}  // namespace cstrace::report
