// Finds the files that a diff names.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "analysis/review/unified_diff.h"

namespace cstrace::analysis {

// The absolute path of each of `files`. A diff says neither where it was made nor how long its prefixes are, so this
// takes the one folder and the one prefix under which most of its files exist with the text that it gives them. The
// folder is `root`, one above it, or one that holds `compiled` sources, which count as existing.
std::vector<std::string> locate_diff_files(const std::vector<DiffFile>& files, const std::filesystem::path& root,
                                           const std::set<std::string>& compiled);

// The first added line that `text` does not have at that place, white space aside; 0 if there is none.
uint32_t first_line_that_differs(const DiffFile& file, const std::vector<std::string>& text);

}  // namespace cstrace::analysis
