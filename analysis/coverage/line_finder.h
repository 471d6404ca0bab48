// Tells which lines ran in part of a trace, such as one test, without reading the binaries again.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

struct LineIndex {
    uint32_t file = 0;  // into Coverage::files
    uint32_t line = 0;  // into FileCoverage::lines

    auto operator<=>(const LineIndex&) const = default;
};

class LineFinder {
public:
    // `coverage` is that of the whole trace, measured with CoverageOptions::keep_probes. Only its covered lines are
    // ever found.
    explicit LineFinder(const Coverage& coverage);

    // Sorted and distinct. `binary` indexes Coverage::binaries. Reads only `ranges` and `branches` of `part`, with one
    // binary search for each.
    std::vector<LineIndex> lines_run(uint32_t binary, const decode::BinaryProfile& part) const;

private:
    struct Entry {
        LineProbe probe;
        LineIndex line;
    };

    std::vector<Entry> entries_;  // by probe
};

}  // namespace cstrace::analysis
