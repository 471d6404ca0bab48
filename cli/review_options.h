// The options of `coverage` that serve a pull request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "analysis/review/test_partition.h"
#include "analysis/review/unified_diff.h"
#include "cli/command.h"

namespace cstrace::cli {

class ReviewOptions {
public:
    static constexpr const char* heading = "Reviewing a change";

    void declare(Options& options);
    // Reads the diff before anything runs, so that a bad one wastes no long test and a workload cannot eat it.
    void prepare(analysis::CoverageOptions& measuring);

    const analysis::TestOptions& tests() const { return tests_; }
    // Adds the tests to `coverage` and cuts it down to the change, as far as the user asked.
    void apply(analysis::Coverage& coverage, const decode::Profile& profile,
               const analysis::CoverageOptions& measuring) const;

private:
    std::string diff_path_;
    std::optional<std::vector<analysis::DiffFile>> diff_;
    analysis::TestOptions tests_;
};

}  // namespace cstrace::cli
