// Recovers the jump tables into which GCC and Clang turn switches.
#pragma once

#include <optional>
#include <vector>

#include "disasm/flow/function_graph.h"

namespace cstrace::disasm {

struct JumpTable {
    using Index = FunctionGraph::Index;

    struct Entry {
        Index landing = 0;  // where the jump goes
        Index target = 0;   // the same, unless the table is one of branches, and this is where that branch goes
    };
    // A conditional branch that keeps values beyond the table away from the jump.
    struct RangeCheck {
        Index branch = 0;
        bool leaves_when_taken = true;
    };

    Index jump = 0;
    std::vector<Entry> entries;  // empty if the jump plainly goes through a table, which could not be read
    std::vector<RangeCheck> range_checks;
};

// Adds the jumps that it finds to `graph`. A jump through a pointer is taken for a tail call, and is not listed.
std::vector<JumpTable> find_jump_tables(FunctionGraph& graph, const Image& image);

// If `branch` is the range check of a load from a table of constants, that load. Only in A64.
std::optional<FunctionGraph::Index> guarded_table_load(const FunctionGraph& graph, FunctionGraph::Index branch);

// For find_jump_tables(). Each returns nothing unless `jump` goes through a table.
std::optional<JumpTable> read_a64_jump_table(const FunctionGraph& graph, const Image& image, FunctionGraph::Index jump);
std::optional<JumpTable> read_aarch32_jump_table(const FunctionGraph& graph, const Image& image,
                                                 FunctionGraph::Index jump);

// For those two: a branch on an unsigned comparison with a constant.
struct UnsignedBound {
    JumpTable::RangeCheck check;
    FunctionGraph::Index comparison = 0;
    uint32_t values = 0;  // in range, counting from 0
};
std::optional<UnsignedBound> unsigned_bound(const FunctionGraph& graph, FunctionGraph::Index branch);

}  // namespace cstrace::disasm
