// Compares coverage with that of an earlier report.
#pragma once

#include <string>

#include "analysis/coverage/baseline_file.h"
#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

class CoverageBaseline {
public:
    // Throws as read_baseline() does.
    explicit CoverageBaseline(const std::string& path) : path_(path), earlier_(read_baseline(path)) {}

    // Marks the outcomes that were covered then and are missed now. Those in code that has since changed or gone are
    // counted as not compared, but a file that is still there and that no binary holds has lost everything.
    // Throws if the two have no file in common, since the comparison could then never fail.
    void compare(Coverage& coverage, const CoverageOptions& options) const;

private:
    std::string path_;
    BaselineFile earlier_;
};

}  // namespace cstrace::analysis
