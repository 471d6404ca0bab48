#pragma once

#include <array>
#include <optional>
#include <vector>

#include "analysis/diff/path_comparison.h"

namespace cstrace::analysis {

// What one thread does after the last instruction that it shares with its counterpart.
struct Continuation {
    enum class Kind : uint8_t {
        ends,
        diverted,  // with no branch, as by a signal
        takes_branch,
        skips_branch,
        jumps_to,    // `place`
        runs_on,     // where the other thread stops
        runs_on_to,  // `place`, and stops before the other thread does
    };

    Kind kind = Kind::ends;
    decode::Location place;
};

// Where two threads that differ stop running the same instructions.
struct Parting {
    // How one of the threads got there.
    struct History {
        size_t run = 0;
        std::vector<decode::Location> call_sites;  // innermost first
        const tracefile::Trace* trace = nullptr;
        SelectedWalk last_instructions;
    };

    const ThreadPair* threads = nullptr;
    // The rest is set only if both runs have the thread.
    std::optional<decode::Location> last_shared;  // nothing if they start in different places
    std::array<Continuation, 2> continuations;
    std::optional<History> history;  // only for the first few partings, since each costs two more walks
};

// One for each of `pairs` that differs. The result points into `pairs`, and into the traces.
std::vector<Parting> find_partings(const std::array<TracedRun, 2>& runs, const std::vector<ThreadPair>& pairs);

}  // namespace cstrace::analysis
