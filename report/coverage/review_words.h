// What the formats say in common of a change and of tests. The text is safe to print, but not escaped for markup.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::report {

// As sentences: that a change has no code, and which of its files are not counted. Empty without a change.
std::vector<std::string> change_remarks(const analysis::Coverage& coverage);

struct TestRow {
    std::string name;
    uint64_t lines = 0;
    uint64_t unique_lines = 0;
    std::string unique_places;  // "parse.c:3-7, 12; lex.c:40", cut short if it is long
};

// The tests that reach any line, those with the most unique lines first.
std::vector<TestRow> test_rows(const analysis::Coverage& coverage);

}  // namespace cstrace::report
