// Follows each thread's call stack, to tell which test each run of instructions belongs to.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "analysis/calls/stack_tracker.h"
#include "analysis/review/test_functions.h"

namespace cstrace::analysis {

// What is kept of a block once the walk has ended.
struct RunBlock {
    const decode::Binary* binary = nullptr;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t branch = 0;  // the address of its last instruction if that is a conditional branch; otherwise 0
};

// A block's ID times 2, plus 1 if its branch was taken.
using RunKey = uint32_t;

// What one call of a test ran, or what one thread ran outside any test.
struct PathShare {
    const decode::Thread* thread = nullptr;
    const TestFunction* function = nullptr;  // that names the test; null outside a test
    std::optional<size_t> started_from;      // outside a test: the share in which the thread was created, if known
    std::vector<RunKey> runs;                // in no order, and with some repeats
};

struct PathShares {
    std::vector<RunBlock> blocks;  // by ID
    std::deque<PathShare> shares;  // in the order that they began
};

// Null for a function that has nothing to do with tests.
using FindTestFunction = std::function<const TestFunction*(const Function&)>;

// Walks the path once. A call of a test function is a test unless it lies within another. The result points into the
// trace's decoder.
PathShares share_path_among_tests(const tracefile::Trace& trace, const Walk& walk,
                                  const FindTestFunction& find_test_function);

}  // namespace cstrace::analysis
