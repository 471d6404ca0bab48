#pragma once

#include "analysis/path/selection.h"
#include "base/output.h"
#include "report/text/source_quoter.h"

namespace cstrace::report {

struct ListingOptions {
    bool disassemble = false;  // one line an instruction, not one a run
    bool source = false;
    SourceSearch sources;
};

// The path, as text.
void write_listing(const tracefile::Trace& trace, const analysis::SelectedWalk& walk, const ListingOptions& options,
                   Output& out);

}  // namespace cstrace::report
