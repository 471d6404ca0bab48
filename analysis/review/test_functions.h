// Recognises the functions of tests, and works out what their frameworks call them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "decode/profile.h"

namespace cstrace::analysis {

// A function whose call is a test, or part of one.
struct TestFunction {
    enum class Kind : uint8_t {
        runner,   // runs any one test with its fixture, and has no name of its own: testing::TestInfo::Run()
        body,     // belongs to one test of a framework. All its calls are that test.
        matched,  // by the user's pattern. Each call is a test.
    };

    Kind kind = Kind::matched;
    std::string name;  // of the test
};

// Whether a pattern, with the wildcards of the shell, matches a function with or without its parameters.
bool matches_test_pattern(const std::vector<std::string>& patterns, const std::string& demangled);

// The test functions among those of `binary` that ran, by address: those that match `patterns`, or with no patterns
// those of GoogleTest and Catch2.
std::map<uint64_t, TestFunction> find_test_functions(const decode::BinaryProfile& binary,
                                                     const std::vector<std::string>& patterns);

}  // namespace cstrace::analysis
