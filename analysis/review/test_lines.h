// Which tests reach which lines.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "analysis/coverage/misses.h"

namespace cstrace::analysis {

// Fills Coverage::tests and LineCoverage::tests from the tests of `profile`. `coverage` must have been measured from
// that profile with CoverageOptions::keep_probes. Warns of a function that matches `patterns`, ran, and made no test.
void add_tests(Coverage& coverage, const decode::Profile& profile, const std::vector<std::string>& patterns);

// Counts each test's lines afresh, and drops the tests that reach none.
void keep_tests_with_lines(Coverage& coverage);

struct LinesInFile {
    const FileCoverage* file = nullptr;
    std::vector<uint32_t> numbers;
    std::vector<LineRun> runs;  // the same lines; a run takes in the lines with no code that lie between them
};

// For each test, the lines that no other test reaches.
std::vector<std::vector<LinesInFile>> unique_lines_by_test(const Coverage& coverage);

}  // namespace cstrace::analysis
