// Compares coverage with that of an earlier report.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

// The branches of an earlier report, in JSON or LCOV.
class CoverageBaseline {
public:
    struct Branch {
        std::string function;     // demangled; empty in LCOV
        std::string instruction;  // empty in LCOV
        bool taken = false;
        bool not_taken = false;
    };
    // A source line, or a function of a binary without lines.
    struct Site {
        uint32_t line = 0;
        std::string text;  // of the line, or the function's name; empty if unknown
        std::vector<Branch> branches;
    };

    // Throws if the file is neither JSON nor LCOV.
    explicit CoverageBaseline(const std::string& path);

    // Marks the outcomes that were covered then and are not now. Code that has since changed or gone has lost nothing,
    // but a file that is still there and that no binary holds has lost everything.
    // Throws if the two have no file in common, since the comparison could then never fail.
    void compare(Coverage& coverage, const CoverageOptions& options) const;

private:
    void read_json(const std::string& text);
    void read_lcov(std::string_view text);

    std::string path_;
    std::map<std::string, std::vector<Site>> files_;  // binaries without lines go by their file names
};

}  // namespace cstrace::analysis
