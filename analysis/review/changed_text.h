// What the text of a change tells, where the line tables cannot.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/coverage/misses.h"
#include "analysis/review/unified_diff.h"

namespace cstrace::analysis {

// With no binary to ask, every line is taken for code unless it is plainly empty or a comment.
bool may_add_code(const DiffFile& file);

// The functions that a diff adds whole, with their heads in the first column, and with no exclusion marker.
std::vector<LineRun> added_functions(const DiffFile& file);

// The lines around `line` that && and || join to it. Clang gives the branch of one operand the line of another.
LineRun condition_around(const std::vector<std::string>& text, uint32_t line);

}  // namespace cstrace::analysis
