#include "analysis/coverage/scan/row_evidence.h"

#include <bitset>
#include <set>

#include "base/text.h"
#include "disasm/condition.h"

namespace cstrace::analysis {
namespace {

using LineKind = SourceText::LineKind;

class RowWeigher {
public:
    explicit RowWeigher(const FunctionBody& body)
        : body_(body), code_(body.code()), graph_(body.graph()), last_lines_(body.copies().size()) {}

    std::vector<RowEvidence> run() {
        for (const SourceRow& row : body_.rows()) {
            const uint32_t copy = row.borrowed ? no_copy : body_.copy_that_wrote(row);
            if (copy == no_copy) continue;
            last_lines_[copy] = std::max(last_lines_[copy], row.row.line);
            lines_with_code_.emplace(copy, row.row.line);
        }
        for (const SourceRow& row : body_.rows()) weigh_row(row);
        return std::move(evidence_);
    }

private:
    using Index = FunctionBody::Index;
    using Kind = RowEvidence::Kind;

    bool is_fixed(Index index) const {
        const disasm::Instruction& instruction = graph_[index];
        const disasm::Branch& branch = instruction.branch;
        if (!branch.is_branch())
            return disasm::has_side_effect(instruction) && instruction.predicate == disasm::Instruction::always;
        const bool is_tail_call = branch.flow == disasm::Flow::jump && graph_.jumps_from(index).empty();
        return branch.conditional || branch.flow == disasm::Flow::call || is_tail_call;
    }

    void add_probe(RowEvidence& evidence, Index from, std::optional<Index> to = std::nullopt) const {
        if (!body_.scan().options.keep_probes) return;
        using enum LineProbe::Event;
        const bool is_outcome = to && graph_[from].branch.conditional;
        evidence.probes.push_back({body_.scan().index,
                                   !is_outcome       ? runs
                                   : *to == from + 1 ? falls_through
                                                     : is_taken,
                                   graph_[from].address});
    }

    void weigh_row(const SourceRow& row) {
        const bool is_marker = row.row.is_statement && (body_.style() != LineStyle::unmarked || row.row.size == 0);
        if (row.borrowed || row.row.line == 0 || (row.row.size == 0 && !is_marker)) return;
        std::optional<Index> first = graph_.index_at(row.address());
        if (!first) return;
        Index end = *first + 1;
        while (end < graph_.size() && graph_[end].address < row.end()) ++end;
        while (*first < end && code_.is_cleanup(*first) && body_.style() == LineStyle::unoptimised) ++*first;
        if (*first == end || code_.is_cleanup(*first)) return add_cleanup(row, end - 1);

        RowEvidence evidence{row.file, row.row.line, body_.copy_that_wrote(row)};
        if (body_.style() == LineStyle::unoptimised) {
            weigh_unoptimised(*first, end, evidence);
            if (row.file != nullptr && end == *first + 1) weigh_bypassed_jump(*first, evidence);
        } else {
            if (is_marker && is_empty_statement(row, *first)) return;
            weigh_optimised(row, *first, end, is_marker, evidence);
        }
        // A loop may start at a function's first instruction, and its rounds are not calls.
        const SourceCopy* copy = evidence.copy != no_copy ? &body_.copies()[evidence.copy] : nullptr;
        if (copy != nullptr && !copy->function.inlined && copy->function.entry == row.address() &&
            copy->function.declared.line == row.row.line)
            evidence.hits = code_.credit(body_.scan().calls_to(row.address()), *first);
        evidence_.push_back(std::move(evidence));
    }

    void add_cleanup(const SourceRow& row, Index index) const {
        LineTally* tally = row.file != nullptr ? body_.tally_of(*row.file, row.row.line) : nullptr;
        if (tally != nullptr) keep_busiest(tally->cleanup_hits, code_.runs(index));
    }

    // A closing brace's row may run on past a label, having started with the `nop` that ends the last case of a switch.
    // What follows a label in any other row has no line of its own, like the arguments of an always_inline call.
    void weigh_unoptimised(Index first, Index end, RowEvidence& evidence) const {
        constexpr uint32_t a64_nop = 0xd503201f;
        const LineKind kind =
            evidence.file != nullptr ? evidence.file->outline().kind(evidence.line) : LineKind::unknown;
        const bool is_brace = kind == LineKind::braces || (kind == LineKind::unknown && graph_[first].word == a64_nop);
        for (Index index = first; index < (is_brace ? end : first + 1); ++index) {
            if (code_.is_cleanup(index) || (index != first && graph_.jumps_to(index).empty())) continue;
            keep_busiest(evidence.hits, code_.runs(index));
            add_probe(evidence, index);
        }
    }

    // In `if (c) { work(); } break;` even unoptimised GCC sends the `if` straight to where the `break` goes.
    void weigh_bypassed_jump(Index jump, RowEvidence& evidence) const {
        if (graph_.falls_through(jump) || graph_.jumps_from(jump).size() != 1 || !graph_.is_fallen_into(jump)) return;
        const SourceText& outline = evidence.file->outline();
        const SourceRow& above = body_.row_of(jump - 1);
        const uint32_t test =
            outline.has_word(above.row.line, "if") ? above.row.line : outline.controller(above.row.line);
        if (above.file != evidence.file || above.row.line >= evidence.line || !outline.has_word(test, "if") ||
            outline.depth(test) != outline.depth(evidence.line) ||
            !outline.dominates(test, evidence.line - 1 > test ? evidence.line - 1 : evidence.line)) {
            return;
        }
        for (uint32_t line = test; line < evidence.line; ++line) {
            const auto is_there = [&](const char* word) { return outline.has_word(line, word); };
            if (std::ranges::any_of(std::array{"break", "continue", "goto", "return", "else"}, is_there)) return;
        }
        const Index target = graph_.jumps_from(jump).front();
        for (const Index branch : graph_.jumps_to(target)) {
            const SourceRow& from = body_.row_of(branch);
            if (!graph_[branch].branch.conditional || from.file != evidence.file || from.row.line < test ||
                from.row.line > above.row.line)
                continue;
            evidence.hits.add(code_.runs_between(branch, target));
            add_probe(evidence, branch, target);
        }
    }

    // In `if (bad) { return; };` GCC marks the last semicolon, which is reached when the rest of the line is not.
    bool is_empty_statement(const SourceRow& row, Index index) const {
        if (row.file == nullptr) return false;
        return std::ranges::any_of(body_.rows_at(index), [&](const SourceRow& other) {
            return &other >= &row && other.file == row.file && other.row.line == row.row.line &&
                   other.row.is_statement && row.file->outline().character(other.row.line, other.row.column) == ';' &&
                   !row.file->outline().has_word(row.row.line, "for");
        });
    }

    void weigh_optimised(const SourceRow& row, Index first, Index end, bool is_marker, RowEvidence& evidence) {
        // Instructions with no line of their own take the row before, even past a label.
        Index index = first;
        while (index + 1 < end && !is_fixed(index) && graph_.jumps_to(index + 1).empty()) ++index;
        evidence.has_fixed_code = row.row.size != 0 && is_fixed(index);
        const bool is_predicated =
            graph_[first].predicate != disasm::Instruction::always && !graph_[first].branch.is_branch();
        evidence.kind = is_marker && !is_predicated ? Kind::marker
                        : evidence.has_fixed_code   ? Kind::fixed
                                                    : Kind::movable;
        evidence.hits = code_.runs(first);
        if (row.file != nullptr) {
            if (is_marker && is_ahead_of_own_test(row, first)) {
                evidence.hits = code_.runs_between(first, first + 1);
                return add_probe(evidence, first, first + 1);
            }
            if (is_marker && may_precede_label(row, first)) return weigh_before_label(row, first, evidence);
            if (evidence.copy != no_copy && weigh_shared_tail(first, evidence)) return;
        }
        add_probe(evidence, first);
        // `if (a) if (b)` may become `cmp a; ccmp b`, and the source reaches the second test only if the first held.
        if (body_.style() == LineStyle::unmarked && graph_[first].isa == disasm::Isa::a64 &&
            disasm::a64::is_conditional_compare(graph_[first].word)) {
            evidence.unproven_count = evidence.hits.count;
            evidence.hits = code_.condition_hits(first)[1];
            return;
        }
        if (evidence.kind != Kind::movable || evidence.hits.missed() || row.file == nullptr) return;
        if (is_predicated) {
            evidence.hits = {.cause = UnmeasuredCause::condition};
        } else if (body_.style() == LineStyle::marked && starts_statement(row, evidence.copy)) {
            weigh_unmarked_statement(first, end, evidence);
            if (evidence.hits.unmeasured() && evidence.hits.cause == UnmeasuredCause::moved)
                weigh_early_result(first, evidence);
        }
    }

    // GCC's scheduler may lift the first mark of an `if`'s body above the branch that skips the body.
    bool is_ahead_of_own_test(const SourceRow& row, Index index) const {
        if (!graph_[index].branch.conditional || !graph_.falls_through(index)) return false;
        const std::optional<uint32_t> test = body_.line_within(body_.copy_that_wrote(row), body_.row_of(index));
        const SourceText& outline = row.file->outline();
        return test && *test < row.row.line && *test == outline.controller(row.row.line) &&
               outline.has_word(*test, "if");
    }

    // A mark with no instruction has the address of what follows. If that is a label, the line table cannot tell
    // whether the mark is the end of the code before or the start of the code after. It is taken for the start only if
    // the source goes on from it to the line of the first instruction there.
    bool may_precede_label(const SourceRow& row, Index index) const {
        if (row.row.size != 0 || graph_.jumps_to(index).empty() || !graph_.is_fallen_into(index)) return false;
        const uint32_t copy = body_.copy_that_wrote(row);
        const SourceText& outline = row.file->outline();
        const std::span<const SourceRow> here = body_.rows_at(index);
        for (const SourceRow* next = &row + 1; next <= &here.back(); ++next) {
            if (!next->row.is_statement && next != &here.back()) continue;
            const std::optional<uint32_t> line = body_.line_within(copy, *next);
            if (line && (*line == row.row.line || outline.dominates(row.row.line, *line)) && next->row.is_statement)
                continue;
            return next->row.is_statement || !line ||
                   (*line != row.row.line && !outline.dominates(row.row.line, *line));
        }
        return false;
    }

    void weigh_before_label(const SourceRow& row, Index index, RowEvidence& evidence) {
        const Hits arrivals = evidence.hits;
        const Hits from_above = code_.runs_between(index - 1, index);
        add_probe(evidence, index - 1, index);
        evidence.hits = from_above;
        if (evidence.copy != no_copy && !graph_[index - 1].branch.conditional && weigh_shared_tail(index - 1, evidence))
            return;
        const SourceRow& above = body_.row_of(index - 1);
        const bool ends_own_code = above.file == row.file && above.row.line == row.row.line;
        if (from_above.covered() || arrivals.missed() || ends_own_code) return;
        evidence.unproven_count = arrivals.count;
        evidence.hits.add({.cause = UnmeasuredCause::moved});
        add_probe(evidence, index);
    }

    // Whether the source can go from line `from` to `line`, without first passing a line with the same text or one that
    // jumps away, as the `break` of an earlier case does.
    static bool is_own_way_in(const SourceText& outline, uint32_t from, uint32_t line) {
        const std::span<const uint32_t> twins = outline.twins(line);
        const auto next_twin = std::ranges::lower_bound(twins, from);
        if (from < outline.controller(line) || from > line || (next_twin != twins.end() && *next_twin != line))
            return false;
        if (from == outline.controller(line) || outline.depth(from) < outline.depth(line)) return true;
        for (uint32_t between = from; between < line; ++between) {
            const std::string_view code = trim(outline.code(between));
            const bool jumps = code.starts_with("break;") || code.starts_with("return ") || code.starts_with("return;");
            if (jumps && outline.depth(between) == outline.depth(line)) return false;
        }
        return true;
    }

    // Tail merging leaves one copy of the statements that end several paths, with the lines of just one of them:
    //
    //     if (b < 0) { puts("bad"); return -22; }      both tests jump to the code of this line,
    //     if (c < 0) { puts("bad"); return -22; }      and this one has none
    //
    // So where paths join, a line is credited only with the ways in that its own source has. Returns whether any other
    // ran.
    bool weigh_shared_tail(Index index, RowEvidence& evidence) {
        while (graph_.jumps_to(index).empty() && graph_.is_fallen_into(index) && !graph_[index - 1].branch.conditional)
            --index;
        if (evidence.hits.covered() && may_be_another_case(index, evidence)) {
            evidence.hits = {.cause = UnmeasuredCause::merged};
            return true;
        }
        if (graph_.jumps_to(index).size() + (graph_.is_fallen_into(index) ? 1 : 0) < 2) return false;
        const SourceText& outline = evidence.file->outline();
        const LineKind kind = outline.kind(evidence.line);
        if ((kind != LineKind::statement && kind != LineKind::body) || outline.follows_goto_label(evidence.line))
            return false;

        RowEvidence own = evidence;
        own.hits = {};
        bool has_own_way = false;
        graph_.for_each_predecessor(index, [&](Index before) {
            const std::optional<uint32_t> from = body_.line_within(evidence.copy, body_.row_of(before));
            if (from && !is_own_way_in(outline, *from, evidence.line))
                return credit_twin(*from, before, index, evidence);
            has_own_way = true;
            own.hits.add(code_.runs_between(before, index));
        });
        if (!has_own_way || own.hits.covered() || !evidence.hits.covered()) return false;
        evidence.hits = {.cause = UnmeasuredCause::merged};
        return true;
    }

    // Two cases with the same statements get one body, and every way into it has the line of the `switch`. The case
    // that kept its lines is proven only once there are several ways in, and all have run.
    bool may_be_another_case(Index start, const RowEvidence& evidence) const {
        const SourceText& outline = evidence.file->outline();
        const uint32_t controller = outline.controller(evidence.line);
        const uint32_t subject = evidence.line - (trim(outline.code(evidence.line)) == "break;" ? 1 : 0);
        const auto lost_its_code = [&](uint32_t twin) {
            return twin != subject && outline.controller(twin) == controller &&
                   !lines_with_code_.contains({evidence.copy, twin});
        };
        if (!outline.has_word(controller, "switch") || std::ranges::none_of(outline.twins(subject), lost_its_code))
            return false;
        int dispatches = 0;
        bool all_ran = true;
        graph_.for_each_predecessor(start, [&](Index before) {
            if (body_.line_within(evidence.copy, body_.row_of(before)) != controller) return;
            ++dispatches;
            all_ran &= code_.runs_between(before, start).covered();
        });
        return dispatches == 1 || !all_ran;
    }

    // Whether the statement that has `line` is the last before the one that starts on `next`.
    static bool ends_just_before(const SourceText& outline, uint32_t line, uint32_t next) {
        while (++line < next) {
            if (outline.kind(line) != LineKind::continuation && outline.kind(line) != LineKind::unknown) return false;
        }
        return true;
    }

    // For the line that lost its code to the tail of `kept`, if the way in from line `from` is plainly that line's.
    void credit_twin(uint32_t from, Index before, Index join, const RowEvidence& kept) {
        const SourceText& outline = kept.file->outline();
        const std::span<const uint32_t> twins = outline.twins(kept.line);
        const auto twin = std::ranges::lower_bound(twins, from);
        if (twin == twins.end() || *twin == kept.line || lines_with_code_.contains({kept.copy, *twin})) return;
        const uint32_t test = outline.controller(*twin);
        if (test <= body_.copies()[kept.copy].function.declared.line) return;
        RowEvidence evidence{kept.file, *twin, kept.copy, Kind::marker, code_.runs_between(before, join)};
        // In `p = make(); if (!p) return 0;` the failures of an inlined make() jump straight to the return.
        const bool may_bypass_test = body_.row_of(before).copy != kept.copy && ends_just_before(outline, from, test);
        if (test > from && (!may_bypass_test || evidence.hits.missed())) return;
        if (!evidence.hits.missed()) evidence.hits = {.cause = UnmeasuredCause::merged};
        evidence_.push_back(std::move(evidence));
    }

    // Other lines have no mark to lose: the rest of a long statement, and the function's closing brace.
    bool starts_statement(const SourceRow& row, uint32_t copy) const {
        const LineKind kind = row.file->outline().kind(row.row.line);
        if (kind == LineKind::unknown) return copy == no_copy || row.row.line != last_lines_[copy];
        return kind == LineKind::statement || kind == LineKind::body;
    }

    // GCC drops a statement's mark when it makes the statement unconditional. Its value then goes to a select, and the
    // statement ran when that value was chosen.
    void weigh_unmarked_statement(Index first, Index end, RowEvidence& evidence) const {
        using namespace disasm::a64;
        evidence.unproven_count = evidence.hits.count;
        evidence.hits = {.cause = UnmeasuredCause::moved};
        if (graph_[first].isa != disasm::Isa::a64) return;
        constexpr Index farthest = 24;
        Index index = first;
        while (first - index < farthest && graph_.is_fallen_into(index) && graph_.jumps_to(index).empty() &&
               !graph_[index - 1].branch.is_branch())
            --index;
        std::bitset<32> values;  // the registers that hold what the line worked out
        for (; index < std::min(first + farthest, graph_.size()); ++index) {
            const uint32_t word = graph_[index].word;
            const int chosen = is_conditional_select(word) ? int{values[rn(word)]} + int{values[rm(word)]} : 0;
            if (index >= first && branchless_condition(word) && (chosen != 0 || index < end)) {
                const auto [failed, held] = code_.condition_hits(index);
                if (chosen == 1) {
                    evidence.hits = values[rn(word)] ? held : failed;
                    evidence.unproven_count = 0;
                } else {
                    const bool is_measured = !failed.unmeasured() && !held.unmeasured();
                    evidence.hits = {std::min(failed.count, held.count),
                                     is_measured ? UnmeasuredCause::moved : UnmeasuredCause::condition};
                }
                return;
            }
            if (graph_[index].branch.is_branch()) return;
            if (rd(word) != 31 && writes_register(graph_[index], rd(word)))
                values[rd(word)] = body_.row_of(index).row.line == evidence.line;
        }
    }

    // For `if (x > 5) return f(); return 0;` GCC sets the result ahead of the test. The last statement ran if that
    // value got to a return, and no other statement returns the same.
    void weigh_early_result(Index first, RowEvidence& evidence) const {
        const SourceText& outline = evidence.file->outline();
        if (graph_[first].isa != disasm::Isa::a64 || evidence.copy == no_copy ||
            !outline.has_word(evidence.line, "return") || !disasm::a64::writes_register(graph_[first], 0)) {
            return;
        }
        const uint32_t declared = body_.copies()[evidence.copy].function.declared.line;
        const auto is_rival = [&](uint32_t twin) {
            return twin != evidence.line && twin >= declared && twin <= last_lines_[evidence.copy];
        };
        if (std::ranges::any_of(outline.twins(evidence.line), is_rival)) return;

        struct Step {
            Index index;
            uint64_t count;
            bool has_joined;  // from there on, the counts of a branch may be those of other paths
        };
        std::vector<Step> pending{{first, code_.runs(first).count, false}};
        for (int budget = 64; !pending.empty() && budget > 0; --budget) {
            const Step step = pending.back();
            pending.pop_back();
            const disasm::Instruction& instruction = graph_[step.index];
            if (instruction.branch.flow == disasm::Flow::function_return) evidence.hits.count += step.count;
            if ((step.index != first && disasm::a64::writes_register(instruction, 0)) ||
                (step.has_joined && instruction.branch.conditional))
                continue;
            graph_.for_each_successor(step.index, [&](Index next) {
                const uint64_t count = std::min(step.count, code_.runs_between(step.index, next).count);
                const bool joins = graph_.jumps_to(next).size() + (graph_.is_fallen_into(next) ? 1 : 0) > 1;
                if (count != 0) pending.push_back({next, count, step.has_joined || joins});
            });
        }
    }

    const FunctionBody& body_;
    const MeasuredCode& code_;
    const disasm::FunctionGraph& graph_;
    std::vector<RowEvidence> evidence_;
    std::vector<uint32_t> last_lines_;                         // indexed like the body's copies
    std::set<std::pair<uint32_t, uint32_t>> lines_with_code_;  // a copy, then a line
};

}  // namespace

std::vector<RowEvidence> weigh_rows(const FunctionBody& body) { return RowWeigher(body).run(); }

}  // namespace cstrace::analysis
