// Gives each decision of a function its place in the source, and notes where its outcomes lead.
#include <algorithm>
#include <cctype>

#include "analysis/coverage/scan/function_body.h"
#include "disasm/condition.h"

namespace cstrace::analysis {
namespace {

// `x / 4` and `x % 4` test the sign of x, and the source has no such decision.
bool is_sign_test_of_division(const disasm::ConditionTest& test, std::string_view code) {
    using enum disasm::a64::Condition;
    const auto condition = static_cast<disasm::a64::Condition>(test.code);
    if (condition != lt && condition != ge && condition != mi && condition != pl) return false;
    for (size_t at = 0; (at = code.find_first_of("<>", at)) != std::string_view::npos; ++at) {
        const bool is_shift = at + 1 < code.size() && code[at + 1] == code[at];
        if (!is_shift && (at == 0 || code[at - 1] != '-')) return false;
        at += is_shift ? 1 : 0;
    }
    return code.find_first_of("/%") != std::string_view::npos;
}

class DecisionPlacer {
public:
    explicit DecisionPlacer(const FunctionBody& body)
        : body_(body), graph_(body.graph()), decisions_(body.code().decisions()) {}

    void run() {
        roles_.resize(decisions_.size(), FoundDecision::Role::counted);
        for (CodeDecision& decision : decisions_) {
            if (decision.table != nullptr && body_.scan().options.view == CoverageView::source)
                absorb_range_checks(decision);
        }
        for (size_t index = 0; index < decisions_.size(); ++index) place(decisions_[index], roles_[index]);
    }

private:
    using Index = FunctionBody::Index;

    // A select, or a conditional return, has the line of whatever it was merged with. Its comparison has that of the
    // `if`.
    const SourceRow& row_for(const CodeDecision& decision) const {
        const SourceRow& own = body_.row_of(decision.index);
        if (decision.table != nullptr) {
            const bool has_check = !decision.table->range_checks.empty();
            return own.borrowed && has_check ? body_.row_of(decision.table->range_checks.front().branch) : own;
        }
        const bool is_plain_branch =
            decision.decision.kind == DecisionKind::branch && decision.targets[Decision::taken];
        const SourceRow& comparison = body_.row_of(decision.comparison);
        if ((is_plain_branch && !own.borrowed) || comparison.borrowed) return own;
        if (body_.style() != LineStyle::marked || may_hold_test(comparison)) return comparison;
        // GCC may leave even the comparison without a line. The `if` is then the last that started in the same block.
        for (Index index = decision.comparison;; --index) {
            const std::span<const SourceRow> here = body_.rows_at(index);
            for (const SourceRow* row = here.data() + here.size(); row != here.data();) {
                --row;
                if (row->file != nullptr && row->file->outline().has_word(row->row.line, "if")) return *row;
            }
            if (!graph_.is_fallen_into(index) || !graph_.jumps_to(index).empty() ||
                graph_[index - 1].branch.is_branch())
                return comparison;
        }
    }

    // A parenthesis may be that of a macro.
    static bool may_hold_test(const SourceRow& row) {
        if (row.file == nullptr || row.file->outline().kind(row.row.line) == SourceText::LineKind::unknown) return true;
        const std::string_view code = row.file->outline().code(row.row.line);
        return code.find_first_of("(?<>!&|/%") != std::string_view::npos || code.find("==") != std::string_view::npos;
    }

    bool is_on_switch(const SourceRow& row) const {
        return row.file != nullptr && row.file->outline().has_word(row.row.line, "switch");
    }

    // Clang makes a switch of `if (x == 0) ... else if (x == 1) ...`. A table that the source indexes itself is no
    // such.
    static bool may_start_chain(const SourceRow& row) {
        const SourceText& outline = row.file->outline();
        const auto has = [&](uint32_t line, std::string_view text) {
            return outline.code(line).find(text) != std::string_view::npos;
        };
        return has(row.row.line, "==") && !has(row.row.line, "[") && !has(row.row.line + 1, "[");
    }

    // In the source, a value beyond the table and a hole in it are both the switch's default.
    void absorb_range_checks(CodeDecision& multiway) {
        for (const disasm::JumpTable::RangeCheck& check : multiway.table->range_checks) {
            const auto branch = std::ranges::lower_bound(decisions_, check.branch, {}, &CodeDecision::index);
            if (branch == decisions_.end() || branch->index != check.branch || branch->table != nullptr) continue;
            const SourceRow& row = row_for(*branch);
            if (multiway.table->entries.empty() || (row.row.line != row_for(multiway).row.line && !is_on_switch(row)))
                continue;
            roles_[branch - decisions_.begin()] = FoundDecision::Role::range_check;
            switch_rows_.emplace(multiway.index, &row);
            const size_t side = check.leaves_when_taken ? Decision::taken : Decision::not_taken;
            std::vector<std::optional<Index>>& targets = multiway.targets;
            auto outcome = std::ranges::find(targets, branch->targets[side]);
            if (outcome == targets.end()) outcome = std::ranges::find(targets, past_jump(branch->targets[side]));
            const size_t index = outcome - targets.begin();
            if (outcome == targets.end()) {
                targets.push_back(past_jump(branch->targets[side]));
                multiway.decision.outcomes.emplace_back();
            }
            multiway.decision.outcomes[index].hits.add(branch->decision.outcomes[side].hits);
        }
    }

    bool is_plain_jump(Index index) const {
        return !graph_.falls_through(index) && !graph_[index].branch.indirect && graph_.jumps_from(index).size() == 1;
    }
    std::optional<Index> past_jump(std::optional<Index> index) const {
        return index && is_plain_jump(*index) ? graph_.jumps_from(*index).front() : index;
    }

    // The line of the statement that starts at `index`, or else of the row that holds it. 0 if that is the line of
    // `from`, or in another file.
    uint32_t line_reached(const SourceRow& from, Index index) const {
        const std::span<const SourceRow> here = body_.rows_at(index);
        const auto statement = std::ranges::find_if(here, [](const SourceRow& one) { return one.row.is_statement; });
        const SourceRow& row = statement != here.end() ? *statement : body_.row_of(index);
        return row.file == from.file && row.row.line != from.row.line && !row.borrowed ? row.row.line : 0;
    }

    // Follows an outcome up to the next decision. Leaving the function is a place too, wherever its caller goes on.
    FoundDecision::Path path_from(const SourceRow& from, uint32_t copy, std::optional<Index> index) const {
        constexpr int most_steps = 24;
        constexpr size_t most_places = 4;
        constexpr std::pair<uint32_t, uint32_t> outside{0, 0};
        FoundDecision::Path path;
        const auto add = [&](std::pair<uint32_t, uint32_t> place) {
            if (place != std::pair(from.row.line, from.row.column) && std::ranges::count(path, place) == 0)
                path.push_back(place);
        };
        if (!index) add(outside);
        for (int step = 0; index && step < most_steps && path.size() < most_places; ++step) {
            for (const SourceRow& row : body_.rows_at(*index)) {
                if (row.borrowed) continue;
                const std::optional<uint32_t> line = body_.line_within(copy, row);
                add(!line ? outside : std::pair(*line, *line == row.row.line ? row.row.column : 0));
            }
            const disasm::Branch& branch = graph_[*index].branch;
            if (branch.flow == disasm::Flow::function_return) add(outside);
            if (branch.conditional) break;
            index = graph_.falls_through(*index) ? *index + 1 : is_plain_jump(*index) ? past_jump(index) : std::nullopt;
        }
        return path;
    }

    void describe_two_way(const CodeDecision& decision, const SourceRow& row, uint32_t copy,
                          FoundDecision& found) const {
        const disasm::Instruction& instruction = graph_[decision.index];
        found.test = *disasm::test_of(instruction);
        if (decision.decision.kind == DecisionKind::branch) {
            for (size_t side = 0; side < 2; ++side) found.paths[side] = path_from(row, copy, decision.targets[side]);
            // With nothing on the way to the next test, this may be the `a` of `a && b` in a macro.
            found.may_have_twin =
                body_.style() != LineStyle::unoptimised && !found.paths[0].empty() && !found.paths[1].empty();
            return;
        }
        if (instruction.isa == disasm::Isa::a64 && disasm::a64::shows_inverted_condition(instruction.word))
            found.test = found.test.inverse();
        if (const auto constant = disasm::compared_constant(graph_[decision.comparison])) found.shape = {*constant};
        // The position of a macro is that of its name, and that of any other test is an operator or a parenthesis.
        found.may_have_twin =
            body_.style() != LineStyle::unoptimised &&
            std::ispunct(static_cast<unsigned char>(row.file->outline().character(row.row.line, row.row.column))) != 0;
    }

    void place(const CodeDecision& decision, FoundDecision::Role role) const {
        const auto checked_at = decision.table != nullptr ? switch_rows_.find(decision.index) : switch_rows_.end();
        const SourceRow& row = checked_at != switch_rows_.end() ? *checked_at->second : row_for(decision);
        if (row.file == nullptr) return;
        const uint32_t copy = body_.copy_that_wrote(row);
        FoundDecision found{decision.decision,
                            body_.code().is_cleanup(decision.index) ? FoundDecision::Role::cleanup : role};
        found.decision.column = row.row.column;
        found.discriminator = row.row.discriminator;
        found.instance = instance_of(copy);
        for (size_t index = 0; index < decision.targets.size(); ++index) {
            if (decision.targets[index])
                found.decision.outcomes[index].next_line = line_reached(row, *decision.targets[index]);
        }
        if (decision.table == nullptr) {
            describe_two_way(decision, row, copy, found);
        } else {
            for (const disasm::JumpTable::Entry& entry : decision.table->entries)
                found.shape.push_back(std::ranges::find(decision.targets, entry.target) - decision.targets.begin());
        }
        if (decision.decision.kind == DecisionKind::condition &&
            is_sign_test_of_division(found.test, row.file->outline().code(row.row.line)))
            return;
        LineTally* tally = body_.tally_of(*row.file, row.row.line);
        if (tally == nullptr) return;
        if (found.role != FoundDecision::Role::cleanup) {
            tally->has_normal_code = true;
            tally->has_unoptimised_code |= body_.style() == LineStyle::unoptimised;
        }
        if (std::optional<FoundDecision> cases = cases_of_lookup_table(decision, row, found))
            tally->decisions.push_back(std::move(*cases));
        tally->decisions.push_back(std::move(found));
    }

    // A switch whose cases only choose values becomes a range check and a load, and no trace shows what was loaded.
    std::optional<FoundDecision> cases_of_lookup_table(const CodeDecision& decision, const SourceRow& row,
                                                       const FoundDecision& check) const {
        if (decision.decision.kind != DecisionKind::branch || check.role != FoundDecision::Role::counted ||
            body_.style() == LineStyle::unoptimised || !(is_on_switch(row) || may_start_chain(row))) {
            return std::nullopt;
        }
        const std::optional<Index> load = disasm::guarded_table_load(graph_, decision.index);
        if (!load || body_.line_within(body_.copy_that_wrote(row), body_.row_of(*load)) > row.row.line)
            return std::nullopt;
        const bool is_jump_table = std::ranges::any_of(decisions_, [&](const CodeDecision& other) {
            return other.table != nullptr && std::ranges::count(other.table->range_checks, decision.index,
                                                                &disasm::JumpTable::RangeCheck::branch) != 0;
        });
        if (is_jump_table) return std::nullopt;
        FoundDecision cases{{DecisionKind::multiway, row.row.column}, check.role, check.instance, check.discriminator};
        cases.decision.outcomes = {
            {{.cause = body_.code().runs(*load).missed() ? UnmeasuredCause::none : UnmeasuredCause::lookup_table}}};
        cases.decision.copies = check.decision.copies;
        return cases;
    }

    // Unique among the copies of one line, in all binaries.
    uint64_t instance_of(uint32_t copy) const {
        return (uint64_t{body_.scan().index} << 48) ^ (graph_[0].address << 16) ^ (copy & 0xffff);
    }

    const FunctionBody& body_;
    const disasm::FunctionGraph& graph_;
    std::vector<CodeDecision> decisions_;
    std::vector<FoundDecision::Role> roles_;
    std::map<Index, const SourceRow*> switch_rows_;  // of the range checks, by their jumps
};

}  // namespace

void tally_decisions(const FunctionBody& body) { DecisionPlacer(body).run(); }

}  // namespace cstrace::analysis
