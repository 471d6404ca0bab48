// Cuts a coverage report down to the lines of a diff.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "analysis/review/unified_diff.h"

namespace cstrace::analysis {

// Keeps only the lines that `diff` adds or changes, their decisions, the functions that start on them and the tests
// that reach them, and sets Coverage::change. `options` are those that `coverage` was measured with.
void restrict_to_change(Coverage& coverage, const std::vector<DiffFile>& diff, const CoverageOptions& options);

// A reason why the totals of a change may leave out code that belongs in them.
struct ChangeProblem {
    enum class Kind : uint8_t { unbuilt, stale };

    Kind kind = Kind::unbuilt;
    std::string what;  // safe to print, with no full stop
    std::string_view remedy;
};

std::vector<ChangeProblem> change_problems(const Change& change);

}  // namespace cstrace::analysis
