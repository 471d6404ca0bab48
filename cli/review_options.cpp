#include "cli/review_options.h"

#include "analysis/review/change.h"
#include "analysis/review/test_lines.h"
#include "cli/test_options.h"

namespace cstrace::cli {

void ReviewOptions::declare(Options& options) {
    options.group(heading);
    options.add("--diff", "FILE", diff_path_, "Report and gate only what this unified diff adds; - for standard input");
    declare_test_options(options, tests_);
}

void ReviewOptions::prepare(analysis::CoverageOptions& measuring) {
    if (!diff_path_.empty()) diff_ = analysis::read_unified_diff(diff_path_);
    measuring.keep_probes = tests_.wanted();
}

void ReviewOptions::apply(analysis::Coverage& coverage, const decode::Profile& profile,
                          const analysis::CoverageOptions& measuring) const {
    if (tests_.wanted()) analysis::add_tests(coverage, profile, tests_.patterns);
    if (diff_) analysis::restrict_to_change(coverage, *diff_, measuring);
}

}  // namespace cstrace::cli
