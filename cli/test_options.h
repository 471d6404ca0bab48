// What `profile` and `coverage` have in common.
#pragma once

#include "analysis/review/test_partition.h"
#include "cli/command.h"

namespace cstrace::cli {

inline void declare_test_options(Options& options, analysis::TestOptions& tests) {
    options.flag("--per-test", tests.per_test,
                 "Tell tests apart: GoogleTest's, Catch2's, or else processes and inputs");
    options.add("--test-functions", "PATTERN", tests.patterns,
                "Each call of such a function is a test, as in 'test_*'; repeatable");
}

}  // namespace cstrace::cli
