// Explains a slow call by comparing its path with that of a typical one.
//
// Two calls of real code part early and often, in a string's length or a hash bucket, so the first difference says
// little. Instead, each branch that the slow call runs is matched with one of the typical call's, under the same
// stack of call sites. What is left over is put down to the branch that led there.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/calls/stack_timer.h"
#include "analysis/path/selection.h"
#include "base/flat_map.h"

namespace cstrace::analysis {

// The instructions of a thread after the first `start`, up to and with number `end`.
struct CallSpan {
    ThreadKey thread;
    uint64_t start = 0;
    uint64_t end = 0;
};

struct BranchRuns {
    uint64_t runs = 0;
    uint64_t taken = 0;
};

// Instructions that the slow call ran and the typical one did not.
struct Detour {
    enum class Kind : uint8_t {
        other_code,  // a branch led to code that the typical call never ran
        more_often,  // a branch led to code that it ran less often
        more_trips,  // a branch kept a loop going
        handler,     // of a signal or an exception, which starts at `place`
    };

    Kind kind = Kind::other_code;
    decode::Location place;  // of the branch
    bool is_indirect = false;
    decode::Location leads_to;
    BranchRuns slow, typical;
    uint64_t instructions = 0;
};

struct FunctionShare {
    uint32_t function = 0;
    Spent slow, typical;  // in the function itself
};

struct CallComparison {
    std::vector<Detour> detours;           // the longest first
    std::vector<FunctionShare> functions;  // those in which the slow call spent more, by how much
};

class CallComparer {
public:
    explicit CallComparer(FunctionTable& functions) : functions_(functions) {}

    void read_typical(const tracefile::Trace& trace, const Walk& walk, const CallSpan& call);
    // The trace may be another. The result points into its decoder.
    CallComparison compare(const tracefile::Trace& trace, const Walk& walk, const CallSpan& call);

private:
    class Matcher;
    struct SharedBranch {
        BranchRuns typical, slow;
    };

    FunctionTable& functions_;
    FlatMap<WordKey, SharedBranch> branches_;  // by a hash of the address and the call sites
    std::map<uint32_t, Spent> typical_shares_;
};

}  // namespace cstrace::analysis
