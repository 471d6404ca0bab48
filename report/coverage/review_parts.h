// What tests and a change add to the text, JSON and LCOV formats.
#pragma once

#include <string>

#include "report/coverage/formats.h"

namespace cstrace::report {

// A table, and a blank line after it. Nothing unless the coverage has tests.
void write_tests_text(const analysis::Coverage& coverage, Output& out);

// The members "tests" and "diff" of the top object, if the coverage has those. Each starts with a comma.
void write_review_json(const analysis::Coverage& coverage, Output& out);

// One record for each test and file, which gives each line that the test reached a count of 1. `suffix` ends each name.
void write_tests_lcov(const analysis::Coverage& coverage, const CoverageLayout& layout, const std::string& suffix,
                      Output& out);

}  // namespace cstrace::report
