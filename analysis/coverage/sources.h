// The source files of a coverage report: where they are, which ones count, and what their markers leave out.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/coverage/coverage.h"

namespace cstrace::analysis {

// What the binaries have said of one file so far.
struct SourceTally {
    struct Function {
        std::string_view symbol;  // of a copy that is not inlined
        uint64_t calls = 0;
        uint64_t evidence = 0;  // that it ran, for when no copy was entered at its start
    };

    std::string name;
    std::map<uint32_t, LineCoverage> lines;
    std::map<std::pair<uint32_t, std::string_view>, Function> functions;  // by line, and name in DWARF
};

class CoverageSources {
public:
    // Throws if an option is malformed.
    explicit CoverageSources(const CoverageOptions& options);

    std::string root() const { return root_.string(); }
    // For a path as DWARF gives it. Null if the file is left out.
    SourceTally* find(std::string_view compiled_path);
    // Reads the files and applies their markers.
    std::vector<FileCoverage> finish(std::vector<std::string>& warnings);
    // Some of the files that were left out, for when none remains.
    const std::vector<std::string>& some_rejected() const { return rejected_; }

private:
    struct Pattern {
        std::string typed;
        std::string glob;
        bool used = false;
    };

    std::filesystem::path locate(std::string_view compiled_path) const;
    SourceTally* admit(std::string_view compiled_path);

    std::filesystem::path root_;
    std::vector<std::pair<std::string, std::string>> source_maps_;
    std::vector<Pattern> include_;
    std::vector<Pattern> exclude_;
    std::map<std::string, SourceTally*, std::less<>> by_compiled_path_;
    std::map<std::string, SourceTally> tallies_;  // by path on this machine
    std::vector<std::string> rejected_;
};

}  // namespace cstrace::analysis
