// Decides what the counts of a function's instructions prove about each row of its line table.
//
// Unoptimised, a line ran if any of its instructions did. Optimised, an instruction may have been moved ahead of the
// test that guards its line, or may serve several lines, so each row is weighed by what it is and how it was reached.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "analysis/coverage/scan/function_body.h"

namespace cstrace::analysis {

// What one row says of its line.
struct RowEvidence {
    enum class Kind : uint8_t {
        marker,   // GCC's mark at the start of a statement, or any row that is as sure
        fixed,    // instructions that run only if the source does: a call, a store, a conditional branch
        movable,  // instructions that may run although the source does not
    };

    SourceTally* file = nullptr;
    uint32_t line = 0;
    uint32_t copy = no_copy;
    Kind kind = Kind::marker;
    Hits hits;
    uint64_t unproven_count = 0;
    bool has_fixed_code = false;
    std::vector<LineProbe> probes;

    auto place() const { return std::tie(copy, file, line); }
};

inline void keep_busiest(Hits& busiest, const Hits& hits) {
    busiest.count = std::max(busiest.count, hits.count);
    busiest.add({.cause = hits.cause});
}

// Rows of exception clean-up are not returned, and go straight to their lines' tallies.
std::vector<RowEvidence> weigh_rows(const FunctionBody& body);

}  // namespace cstrace::analysis
