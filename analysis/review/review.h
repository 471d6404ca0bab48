// What a coverage report holds for a reviewer: the tests, and the change.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace cstrace::analysis {

struct Coverage;

struct TestCoverage {
    std::string name;
    uint64_t lines = 0;
    uint64_t unique_lines = 0;  // that no other test reaches
};

// Goes with a report that has been cut down to the lines of a diff.
struct Change {
    std::shared_ptr<const Coverage> whole;               // the report before the cut
    std::map<std::string, std::vector<uint32_t>> lines;  // added or changed, with code or without; by the file's name
    // Changed files that count, and that went into no binary.
    std::vector<std::string> unbuilt_sources;
    std::vector<std::string> unbuilt_headers;  // these may hold only declarations and macros
    std::vector<std::string> left_out;         // changed sources that the root or the patterns leave out
    std::vector<std::string> stale;            // "parse.c:12", for each file whose text is not as the diff says
};

}  // namespace cstrace::analysis
