#include "disasm/flow/function_graph.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace cstrace::disasm {
namespace {

using namespace std::string_view_literals;

// Only a landing pad calls one of these.
constexpr std::array unwinder_calls{"_Unwind_Resume"sv,       "__cxa_end_cleanup"sv,     "__clang_call_terminate"sv,
                                    "__cxa_call_terminate"sv, "__cxa_call_unexpected"sv, "_ZSt9terminatev"sv};

bool is_library_dead_end(std::string_view name) {
    constexpr std::array names{"abort"sv,         "exit"sv,          "_exit"sv,         "_Exit"sv,
                               "quick_exit"sv,    "pthread_exit"sv,  "longjmp"sv,       "_longjmp"sv,
                               "siglongjmp"sv,    "__longjmp_chk"sv, "err"sv,           "errx"sv,
                               "__assert_fail"sv, "__cxa_throw"sv,   "__cxa_rethrow"sv, "__stack_chk_fail"sv};
    return std::ranges::count(names, name) != 0 || std::ranges::count(unwinder_calls, name) != 0 ||
           name.starts_with("__cxa_throw_") || name.starts_with("__cxa_bad_") ||
           (name.starts_with("_ZSt") && name.find("__throw_") != std::string_view::npos);
}

// BRK and UDF, which __builtin_trap() becomes.
bool is_trap(const Instruction& instruction) {
    if (instruction.isa == Isa::a64) return (instruction.word & 0xffe0001f) == 0xd4200000;
    if (instruction.isa == Isa::a32) return (instruction.word & 0xfff000f0) == 0xe7f000f0;
    return (instruction.word & 0xffffff00) == 0xde00;
}

// Marks all that `pending` leads to, forwards or backwards, without passing what is already marked or is `barred`.
template <bool forwards>
void flood_graph(const FunctionGraph& graph, std::vector<FunctionGraph::Index> pending, const std::vector<bool>& barred,
                 std::vector<bool>& marked) {
    const auto visit = [&](FunctionGraph::Index next) { pending.push_back(next); };
    while (!pending.empty()) {
        const FunctionGraph::Index index = pending.back();
        pending.pop_back();
        if (marked[index] || barred[index]) continue;
        marked[index] = true;
        forwards ? graph.for_each_successor(index, visit) : graph.for_each_predecessor(index, visit);
    }
}

}  // namespace

std::string_view Callees::name_of(const Instruction& call) const {
    if (call.branch.flow != Flow::call || call.branch.indirect) return {};
    const Symbol* callee = image_.symbol_at(call.branch.target);
    return callee != nullptr ? callee->name.substr(0, callee->name.find('@')) : std::string_view();
}

bool Callees::never_returns(const Instruction& call) {
    if (call.branch.flow != Flow::call || call.branch.indirect) return false;
    const auto [entry, is_new] = never_returns_.try_emplace(call.branch.target, false);
    if (!is_new) return entry->second;
    if (is_library_dead_end(name_of(call))) return entry->second = true;
    const Symbol* callee = image_.symbol_at(call.branch.target);
    if (callee == nullptr || callee->address != call.branch.target) return false;
    const std::vector<Instruction> code = instructions_in(image_, callee->address, callee->address + callee->size);
    const auto leaves = [&](const Instruction& one) {
        const Branch& branch = one.branch;
        return branch.is_branch() && branch.flow != Flow::call &&
               (branch.indirect || branch.target - callee->address >= callee->size);
    };
    // Assembly may run on into the next symbol.
    return entry->second = !code.empty() && code.back().branch.is_branch() && std::ranges::none_of(code, leaves);
}

FunctionGraph::FunctionGraph(std::vector<Instruction> code, Callees& callees)
    : code_(std::move(code)), nodes_(code_.size()) {
    for (Index index = 0; index < size(); ++index) {
        const Instruction& instruction = code_[index];
        const Branch& branch = instruction.branch;
        const bool stops =
            branch.flow == Flow::call ? callees.never_returns(instruction) : branch.is_branch() || is_trap(instruction);
        nodes_[index].falls_through =
            (!stops || branch.conditional) && index + 1 < size() && code_[index + 1].address == instruction.end();
        if (branch.flow != Flow::jump || branch.indirect) continue;
        if (const std::optional<Index> target = index_at(branch.target)) add_jump(index, *target);
    }
}

std::optional<FunctionGraph::Index> FunctionGraph::index_at(uint64_t address) const {
    const auto found = std::ranges::lower_bound(code_, address, {}, &Instruction::address);
    if (found == code_.end() || found->address != address) return std::nullopt;
    return found - code_.begin();
}

void FunctionGraph::add_jump(Index from, Index to) {
    if (std::ranges::count(nodes_[from].targets, to) != 0) return;
    nodes_[from].targets.push_back(to);
    nodes_[to].sources.push_back(from);
}

FunctionGraph::Found FunctionGraph::search_back(Index index,
                                                const std::function<bool(const Instruction&)>& wanted) const {
    Found found;
    std::unordered_set<Index> seen;
    for (std::vector<Index> pending{index}; !pending.empty();) {
        const Index next = pending.back();
        pending.pop_back();
        found.reaches_entry |= next == 0;
        for_each_predecessor(next, [&](Index before) {
            if (seen.insert(before).second) (wanted(code_[before]) ? found.nearest : pending).push_back(before);
        });
    }
    return found;
}

// Kahn's topological sort, which leaves out exactly what is in or after a loop.
bool FunctionGraph::has_loop() const {
    std::vector<Index> ways_in(size());
    std::vector<Index> sorted;
    for (Index index = 0; index < size(); ++index) {
        ways_in[index] = jumps_to(index).size() + (is_fallen_into(index) ? 1 : 0);
        if (ways_in[index] == 0) sorted.push_back(index);
    }
    for (size_t next = 0; next < sorted.size(); ++next) {
        for_each_successor(sorted[next], [&](Index after) {
            if (--ways_in[after] == 0) sorted.push_back(after);
        });
    }
    return sorted.size() != size();
}

// The unwinder enters a landing pad, and no branch does. So clean-up is the code that can be reached neither from the
// function's entry nor from a `catch`, and that leads back into the unwinder or to a `catch`. That holds for DWARF's
// unwind tables and for AArch32's alike, without reading either.
std::vector<bool> find_cleanup(const FunctionGraph& graph, FunctionGraph::Index entry, const Callees& callees) {
    std::vector<FunctionGraph::Index> normal_starts{entry};
    std::vector<FunctionGraph::Index> cleanup_ends;
    for (FunctionGraph::Index index = 0; index < graph.size(); ++index) {
        const std::string_view callee = callees.name_of(graph[index]);
        if (callee == "__cxa_begin_catch") {
            normal_starts.push_back(index);
            graph.for_each_predecessor(index, [&](FunctionGraph::Index before) { cleanup_ends.push_back(before); });
        } else if (!callee.empty() && std::ranges::count(unwinder_calls, callee) != 0) {
            cleanup_ends.push_back(index);
        }
    }
    std::vector<bool> cleanup(graph.size());
    if (cleanup_ends.empty()) return cleanup;
    std::vector<bool> normal(graph.size());
    flood_graph<true>(graph, normal_starts, cleanup, normal);
    flood_graph<false>(graph, cleanup_ends, normal, cleanup);
    return cleanup;
}

}  // namespace cstrace::disasm
