// Divides the code that ran among the tests that ran it.
#pragma once

#include <string>
#include <vector>

#include "analysis/input/load_profile.h"

namespace cstrace::analysis {

struct TestOptions {
    bool per_test = false;
    std::vector<std::string> patterns;  // of test functions; with none, those of GoogleTest and Catch2 are taken

    bool wanted() const { return per_test || !patterns.empty(); }
};

// A test is one call of a test function, with all that it calls and the threads that it starts. Without patterns, a
// process that calls no framework's test function is a test itself, and so is a stored profile that has no tests.
class TestPartition {
public:
    TestPartition(const TestOptions& options, const std::vector<std::string>& paths);

    // These two fill BinaryProfile::tests, if tests are wanted. `profile` holds the counts of that one input.
    void divide_trace(TraceInput& input, decode::Profile& profile);
    void divide_stored(const std::string& path, decode::Profile& profile);
    // After the last input. Throws if the patterns matched no function in any.
    void check_found() const;

private:
    std::string name_of_input(const tracefile::Trace& trace) const;

    bool wanted_;
    std::vector<std::string> patterns_;
    size_t input_count_;
    bool found_ = false;
};

// As load_profile(), divided by test if `tests` ask for that.
decode::Profile load_profile_with_tests(const std::vector<std::string>& paths, const InputOptions& options,
                                        const TestOptions& tests);

}  // namespace cstrace::analysis
