#include "analysis/coverage/scan/measured_code.h"

#include <algorithm>
#include <map>

#include "disasm/condition.h"
#include "disasm/flow/operands.h"

namespace cstrace::analysis {
namespace {

using disasm::FunctionGraph;

// Whether the code at `address` goes straight to reporting a smashed stack.
bool reports_smashed_stack(const BinaryScan& scan, disasm::Isa isa, uint64_t address) {
    constexpr int most_steps = 10;  // it may first save registers, for the sake of the unwind tables
    for (int step = 0; step < most_steps; ++step) {
        const disasm::Instruction next = disasm::read_instruction(isa, scan.image().code_at(address), address);
        if (next.size == 0 || next.branch.conditional || next.branch.indirect) return false;
        if (next.branch.flow == disasm::Flow::call) return scan.callees.name_of(next).starts_with("__stack_chk_fail");
        address = next.branch.flow == disasm::Flow::jump ? next.branch.target : next.end();
    }
    return false;
}

bool is_stack_check(const BinaryScan& scan, const disasm::Instruction& branch) {
    return reports_smashed_stack(scan, branch.isa, branch.end()) ||
           (!branch.branch.indirect && reports_smashed_stack(scan, branch.isa, branch.branch.target));
}

// Unoptimised, GCC up to 12 starts the constructors of a file's globals with two tests that always go one way.
bool is_initialiser_check(const DecisionCopy& branch) {
    constexpr uint64_t end_of_tests = 48;
    return branch.function == "_Z41__static_initialization_and_destruction_0ii" && branch.offset < end_of_tests;
}

bool is_branchless_condition(const disasm::Instruction& instruction) {
    return !instruction.branch.is_branch() && disasm::test_of(instruction).has_value();
}

bool test_same_flags(const disasm::Instruction& one, const disasm::Instruction& other) {
    const auto test = disasm::test_of(one);
    const auto other_test = disasm::test_of(other);
    return test && other_test && (*test == *other_test || *test == other_test->inverse());
}

// Whether only the instruction before leads here.
bool continues_block(const FunctionGraph& graph, FunctionGraph::Index index) {
    return index < graph.size() && graph.is_fallen_into(index) && graph.jumps_to(index).empty();
}

// `if (a < b) { x = 1; y = 2; }` may become two selects, or a select and a branch, on one comparison.
bool repeats_another_test(const FunctionGraph& graph, FunctionGraph::Index index) {
    for (auto at = index; continues_block(graph, at) && !disasm::sets_flags(graph[at - 1]); --at) {
        if (graph[at - 1].branch.is_branch()) break;
        if (test_same_flags(graph[at - 1], graph[index])) return true;
    }
    for (auto at = index; !disasm::sets_flags(graph[at]) && continues_block(graph, at + 1); ++at) {
        if (graph[at + 1].branch.is_branch()) return test_same_flags(graph[at + 1], graph[index]);
    }
    return false;
}

// Unoptimised code often makes a bool only to branch on it: `cset w0, lt; and w0, w0, #255; cmp w0, #0; b.eq`.
bool only_feeds_branch(const FunctionGraph& graph, FunctionGraph::Index index) {
    using namespace disasm::a64;
    if (graph[index].isa != disasm::Isa::a64 || !is_conditional_set(graph[index].word)) return false;
    unsigned value = rd(graph[index].word);
    bool is_compared = false;
    while (continues_block(graph, ++index)) {
        const disasm::Instruction& next = graph[index];
        if (next.branch.conditional)
            return disasm::test_of(next)->subject == disasm::ConditionTest::Subject::flags ? is_compared
                                                                                           : rd(next.word) == value;
        const bool is_logical = (next.word & 0x1f800000) == 0x12000000;  // AND, EOR and TST with a constant
        const bool reads_value = (rn(next.word) == value && (is_logical || disasm::compared_constant(next))) ||
                                 copied_register(next.word) == value;
        if (!reads_value) return false;
        is_compared = disasm::sets_flags(next);
        if (!is_compared) value = rd(next.word);
    }
    return false;
}

FunctionGraph::Index comparison_for(const FunctionGraph& graph, FunctionGraph::Index index) {
    if (disasm::test_of(graph[index])->subject != disasm::ConditionTest::Subject::flags) return index;
    for (auto at = index; continues_block(graph, at); --at) {
        if (disasm::sets_flags(graph[at - 1])) return at - 1;
    }
    return index;
}

}  // namespace

std::span<const decode::EdgeCount> BinaryScan::edges_from(uint64_t start, uint64_t end) const {
    return {std::ranges::lower_bound(profile.edges, start, {}, &decode::EdgeCount::from),
            std::ranges::lower_bound(profile.edges, end, {}, &decode::EdgeCount::from)};
}

// Not from the profile's own list of functions, which a shard that was reduced against a stripped copy has not got.
uint64_t BinaryScan::calls_to(uint64_t entry) const {
    uint64_t calls = binary.counts.at(entry);
    const disasm::Symbol* symbol = calls != 0 ? image().symbol_at(entry) : nullptr;
    if (symbol == nullptr || symbol->address != entry) return calls;
    for (const decode::EdgeCount& edge : edges_from(entry, entry + symbol->size)) {
        if (edge.flow == disasm::Flow::jump && edge.to == entry && edge.to_binary.empty())
            calls -= std::min(calls, edge.count);
    }
    return calls;
}

MeasuredCode::MeasuredCode(const BinaryScan& scan, std::vector<disasm::Instruction> code, uint64_t entry,
                           BodyShare share)
    : scan_(scan),
      graph_(std::move(code), scan.callees),
      tables_(disasm::find_jump_tables(graph_, scan.image())),
      share_(share) {
    runs_.reserve(graph_.size());
    for (const disasm::Instruction& instruction : graph_.code())
        runs_.push_back(scan.binary.counts.at(instruction.address));
    add_observed_jumps();
    cleanup_ = scan.options.keep_cleanup
                   ? std::vector<bool>(graph_.size())
                   : disasm::find_cleanup(graph_, graph_.index_at(entry).value_or(0), scan.callees);
    may_loop_ = share.others + share.unknown != 0 && graph_.has_loop();
    while (continues_block(graph_, first_branch_ + 1) && !graph_[first_branch_].branch.conditional) ++first_branch_;
}

// The trace checks each table that was recovered, and shows up the jumps whose table was not, as of a computed goto.
void MeasuredCode::add_observed_jumps() {
    for (Index index = 0; index < graph_.size(); ++index) {
        const disasm::Instruction& jump = graph_[index];
        if (runs_[index] == 0 || jump.branch.flow != disasm::Flow::jump || !jump.branch.indirect) continue;
        for (const decode::EdgeCount& edge : scan_.edges_from(jump.address, jump.end())) {
            const std::optional<Index> target =
                edge.to_binary.empty() && edge.to != 0 ? graph_.index_at(edge.to) : std::nullopt;
            if (!target || *target == 0 || std::ranges::count(graph_.jumps_from(index), *target) != 0) continue;
            graph_.add_jump(index, *target);
            std::erase_if(tables_, [&](const disasm::JumpTable& table) { return table.jump == index; });
            tables_.push_back({index});
        }
    }
}

// With no loop, a call runs an instruction at most once. So if the instruction ran more often than the other functions
// were called, the rest of its runs are this function's.
Hits MeasuredCode::credit(uint64_t count, Index index) const {
    const uint64_t rest = share_.others + share_.unknown;
    if (rest == 0 || count == 0) return {count};
    if (share_.own + share_.unknown == 0) return {};
    if (index <= first_branch_ && count == runs_[0]) return {share_.own, UnmeasuredCause::folded};
    return {may_loop_ ? 0 : count - std::min(count, rest), UnmeasuredCause::folded};
}

// A decoder that takes a branch in an IT block for an unconditional one still tells how often it was taken.
decode::BranchCount MeasuredCode::branch_counts(Index index) const {
    const uint64_t address = graph_[index].address;
    if (runs_[index] == 0) return {address};
    const auto& branches = scan_.profile.branches;
    const auto counted = std::ranges::lower_bound(branches, address, {}, &decode::BranchCount::address);
    if (counted != branches.end() && counted->address == address) return *counted;
    uint64_t taken = 0;
    for (const decode::EdgeCount& edge : scan_.edges_from(address, address + 1)) taken += edge.count;
    return {address, taken, runs_[index] - std::min(runs_[index], taken)};
}

Hits MeasuredCode::runs_between(Index from, Index to) const {
    const disasm::Instruction& instruction = graph_[from];
    if (to == from + 1 && graph_.falls_through(from)) {
        const bool may_leave = instruction.branch.conditional && instruction.branch.flow != disasm::Flow::call;
        return credit(may_leave ? branch_counts(from).not_taken : runs_[from], from);
    }
    uint64_t count = 0;
    for (const decode::EdgeCount& edge : scan_.edges_from(instruction.address, instruction.end())) {
        if (edge.to == graph_[to].address && edge.to_binary.empty()) count += edge.count;
    }
    return credit(count, from);
}

std::array<Hits, 2> MeasuredCode::condition_hits(Index index) const {
    const auto& conditions = scan_.profile.conditions;
    const auto found =
        std::ranges::lower_bound(conditions, graph_[index].address, {}, &decode::ConditionCount::address);
    const bool is_counted = found != conditions.end() && found->address == graph_[index].address;
    std::array hits{credit(is_counted ? found->failed : 0, index), credit(is_counted ? found->held : 0, index)};
    // Hardware, or some of the inputs, ran it without looking at the flags.
    const bool is_whole =
        is_counted && (scan_.whole.conditions_measured || found->failed + found->held >= runs_[index]);
    if (!is_whole && !runs(index).missed()) {
        for (Hits& one : hits) one.add({.cause = UnmeasuredCause::condition});
    }
    return hits;
}

CodeDecision MeasuredCode::start_decision(Index index, DecisionKind kind) const {
    DecisionCopy copy{scan_.index, graph_[index].address};
    if (const disasm::Symbol* function = scan_.image().symbol_at(copy.address)) {
        copy.function = function->name;
        copy.offset = copy.address - function->address;
    }
    return {index,
            kind == DecisionKind::multiway ? index : comparison_for(graph_, index),
            {.kind = kind, .copies = {copy}}};
}

std::optional<CodeDecision> MeasuredCode::branch_at(Index index) const {
    const disasm::Instruction& instruction = graph_[index];
    if (!scan_.options.keep_stack_checks && is_stack_check(scan_, instruction)) return std::nullopt;
    CodeDecision found = start_decision(index, DecisionKind::branch);
    if (is_initialiser_check(found.decision.copies.front())) return std::nullopt;
    const decode::BranchCount counts = branch_counts(index);
    found.decision.outcomes = {{credit(counts.not_taken, index)}, {credit(counts.taken, index)}};
    found.targets = {graph_.index_at(instruction.end()),
                     instruction.branch.indirect ? std::nullopt : graph_.index_at(instruction.branch.target)};
    return found;
}

std::optional<CodeDecision> MeasuredCode::condition_at(Index index) const {
    if (repeats_another_test(graph_, index) || only_feeds_branch(graph_, index)) return std::nullopt;
    CodeDecision found = start_decision(index, DecisionKind::condition);
    auto [failed, held] = condition_hits(index);
    // True and false are those of the instruction as a listing shows it.
    if (graph_[index].isa == disasm::Isa::a64 && disasm::a64::shows_inverted_condition(graph_[index].word))
        std::swap(failed, held);
    found.decision.outcomes = {{failed}, {held}};
    found.targets.resize(2);
    return found;
}

CodeDecision MeasuredCode::switch_of(const disasm::JumpTable& table) const {
    CodeDecision found = start_decision(table.jump, DecisionKind::multiway);
    found.table = &table;
    std::vector<Outcome>& outcomes = found.decision.outcomes;
    const disasm::Instruction& jump = graph_[table.jump];
    if (table.entries.empty()) {
        outcomes = {{{.cause = runs(table.jump).missed() ? UnmeasuredCause::none : UnmeasuredCause::jump_table}}};
        found.targets.resize(1);
        return found;
    }
    std::map<Index, size_t> by_target;
    std::map<uint64_t, size_t> by_landing;
    for (const disasm::JumpTable::Entry& entry : table.entries) {
        const auto [outcome, is_new] = by_target.try_emplace(entry.target, by_target.size());
        if (is_new) found.targets.emplace_back(entry.target);
        by_landing[graph_[entry.landing].address] = outcome->second;
    }
    std::vector<uint64_t> counts(by_target.size());
    for (const decode::EdgeCount& edge : scan_.edges_from(jump.address, jump.end())) {
        const auto outcome = by_landing.find(edge.to);
        if (outcome != by_landing.end() && edge.to_binary.empty()) counts[outcome->second] += edge.count;
    }
    for (const uint64_t count : counts) outcomes.push_back({credit(count, table.jump)});
    return found;
}

std::vector<CodeDecision> MeasuredCode::decisions() const {
    std::vector<CodeDecision> all;
    for (Index index = 0; index < graph_.size(); ++index) {
        std::optional<CodeDecision> found;
        if (graph_[index].branch.conditional) found = branch_at(index);
        if (is_branchless_condition(graph_[index])) found = condition_at(index);
        if (found) all.push_back(std::move(*found));
    }
    for (const disasm::JumpTable& table : tables_) all.push_back(switch_of(table));
    std::ranges::stable_sort(all, {}, &CodeDecision::index);
    return all;
}

}  // namespace cstrace::analysis
