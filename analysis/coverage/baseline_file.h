// Reads the decisions of an earlier report, in JSON or LCOV.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace cstrace::analysis {

struct BaselineDecision {
    std::vector<bool> covered;  // for each outcome
    // The rest is not in LCOV.
    std::string function;  // demangled
    std::string instruction;
    uint64_t address = 0;
    uint32_t column = 0;
};

// A source line, or a function of a binary without lines.
struct BaselineSite {
    uint32_t line = 0;
    std::string text;  // of the line, or the function's name; empty if unknown
    std::vector<BaselineDecision> decisions;
};

struct BaselineFile {
    enum class Form : uint8_t {
        lcov,
        json_of_instructions,  // as from cstrace 0.1: each conditional branch by itself, and nothing else
        json_of_decisions,
    };

    Form form = Form::lcov;
    std::map<std::string, std::vector<BaselineSite>> files;  // binaries without lines go by their file names
};

// Throws if the file is no such report, is cut short, or has no decision, since a comparison could then never fail.
BaselineFile read_baseline(const std::string& path);

}  // namespace cstrace::analysis
