#include "disasm/flow/jump_table.h"

#include <algorithm>

#include "disasm/condition.h"
#include "disasm/flow/operands.h"

namespace cstrace::disasm {

std::optional<UnsignedBound> unsigned_bound(const FunctionGraph& graph, FunctionGraph::Index branch) {
    std::optional<ConditionTest> test = test_of(graph[branch]);
    if (!test) return std::nullopt;
    // Unoptimised, Clang 14 writes `cset w8, hi; tbnz w8, #0, default`. CSET encodes the inverse of its condition.
    if (test->subject != ConditionTest::Subject::flags) {
        if (graph[branch].isa != Isa::a64 || branch == 0 || !a64::is_conditional_set(graph[branch - 1].word))
            return std::nullopt;
        const std::optional<ConditionTest> set = test_of(graph[branch - 1]);
        if (!set) return std::nullopt;
        test = test->code == 0 ? *set : set->inverse();
    }
    using enum a64::Condition;
    const auto condition = static_cast<a64::Condition>(test->code);
    if (condition != hi && condition != ls && condition != cs && condition != cc) return std::nullopt;
    const std::vector<FunctionGraph::Index> comparisons = graph.search_back(branch, sets_flags).nearest;
    const auto limit = comparisons.size() == 1 ? compared_constant(graph[comparisons.front()]) : std::nullopt;
    if (!limit) return std::nullopt;
    const bool includes_limit = condition == hi || condition == ls;
    return UnsignedBound{
        {branch, condition == hi || condition == cs}, comparisons.front(), *limit + (includes_limit ? 1 : 0)};
}

std::vector<JumpTable> find_jump_tables(FunctionGraph& graph, const Image& image) {
    std::vector<JumpTable> tables;
    for (FunctionGraph::Index index = 0; index < graph.size(); ++index) {
        const Branch& branch = graph[index].branch;
        const bool may_call_helper = branch.flow == Flow::call && graph[index].isa == Isa::t32;
        if ((branch.flow == Flow::jump && branch.indirect) || may_call_helper) tables.push_back({index});
    }
    // The address of an inner switch's table may be worked out before an outer switch, and be found only through the
    // jumps of that one.
    std::vector<bool> is_table(graph.size());
    for (bool progress = true; progress;) {
        progress = false;
        for (JumpTable& table : tables) {
            if (!table.entries.empty()) continue;
            const auto read = graph[table.jump].isa == Isa::a64 ? read_a64_jump_table : read_aarch32_jump_table;
            std::optional<JumpTable> found = read(graph, image, table.jump);
            if (!found) continue;
            is_table[table.jump] = true;
            table = std::move(*found);
            for (const JumpTable::Entry& entry : table.entries) graph.add_jump(table.jump, entry.landing);
            progress |= !table.entries.empty();
        }
    }
    std::erase_if(tables, [&](const JumpTable& table) { return !is_table[table.jump]; });
    return tables;
}

}  // namespace cstrace::disasm
