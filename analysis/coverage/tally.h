// What the binaries have said of one source file so far, before the copies of its lines and decisions are put together.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "analysis/coverage/source_text.h"
#include "disasm/flow/operands.h"

namespace cstrace::analysis {

// One instruction's decision, with what is needed to recognise other copies of it.
struct FoundDecision {
    enum class Role : uint8_t { counted, cleanup, range_check };
    // The first few places that an outcome leads to within the decision's own function: a line, then a column.
    using Path = std::vector<std::pair<uint32_t, uint32_t>>;

    Decision decision;
    Role role = Role::counted;
    uint64_t instance = 0;  // the same for all decisions of one copy of a function
    uint32_t discriminator = 0;
    disasm::ConditionTest test;  // for which the second outcome happens
    std::array<Path, 2> paths;
    // The optimiser may have duplicated it within its function, and it cannot be another test of the same macro.
    bool may_have_twin = false;
    // Of a switch: the outcome of each entry in its table. Of a condition: the constant that it compares with.
    std::vector<uint32_t> shape;
};

struct LineTally {
    LineCoverage line;  // without its decisions
    std::vector<FoundDecision> decisions;
    Hits cleanup_hits;
    uint64_t unproven_count = 0;  // runs of its instructions, which the optimiser may have moved
    uint32_t function_line = 0;
    bool has_normal_code = false;  // other than exception clean-up
    bool has_fixed_code = false;   // a call, store or conditional branch
    bool has_unoptimised_code = false;
    bool is_loaded = false;  // it is in a binary that ran
};

struct FunctionTally {
    std::string_view symbol;  // of a copy that is not inlined
    Hits calls;
    uint64_t evidence = 0;  // that it ran, for when no copy was entered at its start
};

class SourceTally {
public:
    std::string path;
    std::string name;
    std::map<uint32_t, LineTally> lines;
    std::map<std::pair<uint32_t, std::string_view>, FunctionTally> functions;  // by line, and name in DWARF
    // A function's line, then two lines of it. An optimised copy ran the first, and has no code between the two.
    std::set<std::tuple<uint32_t, uint32_t, uint32_t>> codeless_stretches;

    // Both read the file when they are first needed. Nothing, or an outline of nothing, if it cannot be read.
    std::optional<std::vector<std::string>>& text();
    const SourceText& outline();

private:
    bool was_read_ = false;
    std::optional<std::vector<std::string>> text_;
    std::unique_ptr<SourceText> outline_;
};

// Completes the lines and functions, once every binary has been scanned.
void review_lines(SourceTally& tally);

}  // namespace cstrace::analysis
