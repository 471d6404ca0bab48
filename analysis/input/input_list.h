// The inputs of a command that adds several up.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tracefile/gap.h"

namespace cstrace::analysis {

// `paths`, with the recordings of each folder in its place, or perf.data if there are none.
std::vector<std::string> input_paths(const std::vector<std::string>& paths);

// Turns each input that cannot be read into a gap, so that one test's broken file does not lose a suite's report.
class UnreadableInputs {
public:
    // False if `read` threw an Error. A failed check, or a path that leads nowhere, is thrown on.
    bool try_to_read(const std::string& path, const std::function<void()>& read);
    // Throws the first input's error if none could be read.
    tracefile::GapCounts gaps() const;

private:
    bool any_read_ = false;
    std::string first_error_;
    tracefile::GapCounts gaps_;
};

}  // namespace cstrace::analysis
