#include "analysis/coverage/tally.h"

#include <algorithm>

#include "base/files.h"
#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

using TalliedLine = std::map<uint32_t, LineTally>::iterator;

bool is_optimised(const LineTally& tally) { return tally.has_normal_code && !tally.has_unoptimised_code; }

// An optimised function's braces hold its prologue and epilogue, which an inlined copy has not got.
void drop_lone_braces(SourceTally& tally) {
    std::erase_if(tally.lines, [&](const auto& entry) {
        const auto& [number, line] = entry;
        const auto function = tally.functions.lower_bound({number, ""});
        return is_optimised(line) && line.decisions.empty() &&
               (function == tally.functions.end() || function->first.first != number) &&
               tally.outline().kind(number) == SourceText::LineKind::braces;
    });
}

// Where GCC leaves no instruction of an inlined copy, it still marks the copy's start, on the function's first line.
void credit_functions(SourceTally& tally) {
    for (auto function = tally.functions.begin(); function != tally.functions.end(); ++function) {
        const uint32_t number = function->first.first;
        Hits& calls = function->second.calls;
        if (!calls.covered()) calls.count = function->second.evidence;
        const auto line = tally.lines.find(number);
        if (calls.covered() || line == tally.lines.end() || !is_optimised(line->second)) continue;
        const bool shares_line = tally.functions.lower_bound({number, ""}) != function ||
                                 tally.functions.lower_bound({number + 1, ""}) != std::next(function) ||
                                 tally.outline().code(number).find('[') != std::string_view::npos;  // a lambda
        if (!shares_line) calls.add(line->second.line.hits);
    }
}

bool lacks_code_in_a_copy_that_ran(const SourceTally& tally, uint32_t number, const LineTally& line) {
    const auto first = tally.codeless_stretches.lower_bound({line.function_line, 0, 0});
    const auto end = tally.codeless_stretches.lower_bound({line.function_line, number, 0});
    return std::any_of(first, end, [&](const auto& stretch) { return number < std::get<2>(stretch); });
}

// As `return result;` does after the statement before it, unless that one jumps away.
bool follows_a_line_that_ran(SourceTally& tally, TalliedLine line) {
    if (line == tally.lines.begin()) return false;
    const auto& [number, before] = *std::prev(line);
    const SourceText& outline = tally.outline();
    return before.line.hits.covered() && before.function_line == line->second.function_line &&
           outline.kind(line->first) != SourceText::LineKind::body && outline.dominates(number, line->first) &&
           outline.depth(number) == outline.depth(line->first) && !outline.has_word(number, "if");
}

// The optimiser sinks a line's instructions into the one branch that needs their result, and leaves a copy of a
// function with no code for some of its lines. A line whose instructions never ran is then not proven to be missed.
void doubt_misses(SourceTally& tally) {
    uint32_t next_covered = 0;
    for (auto line = tally.lines.end(); line != tally.lines.begin();) {
        auto& [number, one] = *--line;
        Hits& hits = one.line.hits;
        if (!hits.covered() && is_optimised(one)) {
            const bool is_header = number == one.function_line;
            const bool is_implied = !is_header && tally.outline().dominates(number, next_covered);
            if (is_implied) hits.count = one.unproven_count;
            const bool is_doubted = is_implied || lacks_code_in_a_copy_that_ran(tally, number, one) ||
                                    (!one.has_fixed_code && !is_header && follows_a_line_that_ran(tally, line));
            if (is_doubted) hits.add({.cause = UnmeasuredCause::moved});
        }
        if (hits.covered()) next_covered = number;
    }
}

}  // namespace

std::optional<std::vector<std::string>>& SourceTally::text() {
    if (std::exchange(was_read_, true)) return text_;
    if (const std::optional<std::string> bytes = read_file(path)) text_ = source_lines(*bytes);
    return text_;
}

const SourceText& SourceTally::outline() {
    if (!outline_) outline_ = std::make_unique<SourceText>(text() ? std::span(*text()) : std::span<std::string>());
    return *outline_;
}

void review_lines(SourceTally& tally) {
    for (auto& [number, line] : tally.lines) {
        line.line.number = number;
        // A test that was moved ahead of its statement has still run.
        for (const FoundDecision& found : line.decisions) {
            if (line.line.hits.covered() || found.role == FoundDecision::Role::cleanup) continue;
            for (const Outcome& outcome : found.decision.outcomes) line.unproven_count += outcome.hits.count;
            if (line.unproven_count == 0) continue;
            if (is_optimised(line)) {
                line.line.hits.add({.cause = UnmeasuredCause::moved});
            } else {
                line.line.hits.count = line.unproven_count;
            }
        }
    }
    drop_lone_braces(tally);
    doubt_misses(tally);
    credit_functions(tally);
}

}  // namespace cstrace::analysis
