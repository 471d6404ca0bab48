// Which lines, functions and branch outcomes ran, as `cstrace coverage` counts them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cstrace/profile.h"

namespace cstrace {
inline namespace v0 {

// As the command's --root, --include and --exclude.
struct CoverageOptions {
    std::string root;  // empty: the current directory
    std::vector<std::string> include;
    std::vector<std::string> exclude;
};

// What is neither covered nor unmeasured was missed.
struct Ratio {
    uint64_t covered = 0;
    uint64_t unmeasured = 0;  // the trace cannot tell whether these ran
    uint64_t total = 0;
};

struct LineCoverage {
    uint32_t line = 0;
    bool unmeasured = false;  // it may have run, although `count` is 0
    uint64_t count = 0;
    Ratio branches;
};

struct FileCoverage {
    std::string name;  // relative to the root, if it lies below that
    Ratio lines;
    Ratio functions;
    Ratio branches;
    std::vector<LineCoverage> by_line;  // those with code
};

struct Coverage {
    Ratio lines;
    Ratio functions;
    Ratio branches;
    std::vector<FileCoverage> files;  // by name
    bool complete = false;            // no gaps and no filter, so what was missed did not run
    std::vector<Gap> gaps;
    std::vector<std::string> uncounted;  // sources and binaries that belong in the totals, and are not in them
};

}  // namespace v0
}  // namespace cstrace
