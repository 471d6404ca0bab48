// Samples added up by process, binary and function: what the reports of samples are made from.
#pragma once

#include <string>
#include <vector>

#include "decode/sample_profile.h"

namespace cstrace::analysis {

struct SampleRow {
    int32_t pid = 0;
    std::string name;                           // of the process or the function; empty where no symbol covers the code
    std::string binary;                         // the binary's path
    std::vector<decode::SampleWeight> weights;  // by event
};

// Each table is sorted by its first event, then by its second, and so on.
struct SampleTables {
    std::vector<SampleRow> processes;
    std::vector<SampleRow> binaries;
    std::vector<SampleRow> functions;
};

SampleTables tabulate_samples(const decode::SampleProfile& profile);

// Null where no symbol covers the location.
const disasm::Symbol* symbol_of(const decode::Location& location);

}  // namespace cstrace::analysis
