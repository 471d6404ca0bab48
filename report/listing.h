#pragma once

#include <string>
#include <vector>

#include "base/output.h"
#include "report/narrowing.h"

namespace cstrace::report {

struct ListingOptions {
    bool disassemble = false;  // one line an instruction, not one a run
    bool source = false;
    std::vector<std::string> source_roots;
};

// The path, as text.
void write_listing(const tracefile::Trace& trace, const Walk& walk, const Selection& selection,
                   const ListingOptions& options, Output& out);

}  // namespace cstrace::report
