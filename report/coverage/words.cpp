#include "report/coverage/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/review/change.h"
#include "base/text.h"
#include "report/coverage/review_words.h"

namespace cstrace::report {
namespace {

using analysis::Decision;
using analysis::MissKind;

std::string missing_cases(const Decision& decision, MissKind kind, bool complete) {
    constexpr size_t most_lines = 8;
    std::set<uint32_t> lines;
    size_t missing = 0;
    for (const analysis::Outcome& outcome : decision.outcomes) {
        if (!is_miss(outcome, kind)) continue;
        ++missing;
        if (outcome.next_line != 0) lines.insert(outcome.next_line);
    }
    std::string text =
        fmt::format("{} of {} cases {}", missing, decision.outcomes.size(), complete ? "never chosen" : "not seen");
    size_t shown = 0;
    for (const uint32_t line : lines) {
        if (shown++ == most_lines) return text + ", ...";
        text += fmt::format("{} {}", shown > 1 ? "," : lines.size() > 1 ? ": lines" : ": line", line);
    }
    return text;
}

std::string missing_outcome(const Decision& decision, MissKind kind, bool complete) {
    const auto outcome = std::ranges::find_if(decision.outcomes, [&](const auto& one) { return is_miss(one, kind); });
    if (kind == MissKind::unmeasured) return std::string(words_for(outcome->hits.cause).phrase);
    if (std::ranges::all_of(decision.outcomes, &analysis::Hits::missed, &analysis::Outcome::hits))
        return complete ? "never reached" : "not seen";
    if (decision.kind == analysis::DecisionKind::multiway) return missing_cases(decision, kind, complete);
    const bool is_second = outcome != decision.outcomes.begin();
    if (decision.kind == analysis::DecisionKind::condition)
        return fmt::format("select {} {}", complete ? "never" : "not seen", is_second ? "true" : "false");
    const std::string words = is_second ? (complete ? "never taken" : "not seen taken")
                                        : (complete ? "never fell through" : "not seen to fall through");
    return outcome->next_line == 0 ? words : fmt::format("{} to line {}", words, outcome->next_line);
}

// "2 lines, 1 function and 4 branch outcomes"
std::string amounts(uint64_t lines, uint64_t functions, uint64_t outcomes) {
    std::vector<std::string> parts;
    for (const auto& [count, noun] :
         {std::pair(lines, "line"), {functions, "function"}, {outcomes, "branch outcome"}}) {
        if (count != 0) parts.push_back(counted(count, noun));
    }
    if (parts.size() < 2) return join(parts, "");
    return join({parts.begin(), parts.end() - 1}, ", ") + " and " + parts.back();
}

}  // namespace

CauseWords words_for(analysis::UnmeasuredCause cause) {
    using enum analysis::UnmeasuredCause;
    switch (cause) {
    case none: break;
    case condition:
        return {
            "condition", "a condition with no branch",
            "Record AArch64 with --emulate, or make branches of most with GCC's -fno-if-conversion -fno-if-conversion2 "
            "-fno-ssa-phiopt -fno-tree-loop-if-convert, or Clang's -mllvm -two-entry-phi-node-folding-threshold=0 "
            "-mllvm -phi-node-folding-threshold=0 -mllvm -speculate-one-expensive-inst=false -mllvm "
            "-simplifycfg-branch-fold-threshold=0 -mllvm -aarch64-enable-early-ifcvt=false -mllvm "
            "-aarch64-enable-ccmp=false."};
    case jump_table:
        return {"jump-table", "a jump whose table could not be recovered",
                "For a switch, build with -fno-jump-tables."};
    case lookup_table:
        return {"lookup-table", "a switch that became a table of values",
                "Build with GCC's -fno-tree-switch-conversion, or Clang's -fno-jump-tables."};
    case folded:
        return {"folded", "one body for several functions", "Build with -fno-ipa-icf, and link without --icf."};
    case merged:
        return {"merged", "one tail for several lines",
                "Build with GCC's -fno-crossjumping -fno-tree-tail-merge, or Clang's -mllvm -enable-tail-merge=false."};
    case moved:
        return {"moved", "code that the optimiser moved or removed", "Only a build at -O0 measures every line."};
    }
    return {};
}

std::vector<std::string> coverage_remarks(const analysis::Coverage& coverage) {
    std::vector<std::string> remarks = change_remarks(coverage);
    const bool is_ignored = coverage.unmeasured_policy == analysis::UnmeasuredPolicy::ignored;
    for (const analysis::UnmeasuredTotal& total : analysis::unmeasured_totals(coverage)) {
        const CauseWords words = words_for(total.cause);
        remarks.push_back(fmt::format("Unmeasured, and {}: {}, because of {}. {}",
                                      is_ignored ? "left out of the totals" : "counted as not covered",
                                      amounts(total.lines, total.functions, total.outcomes), words.phrase,
                                      words.remedy));
    }
    const std::string cleanup = amounts(coverage.cleanup.lines.total, 0, coverage.cleanup.branches.total);
    if (!cleanup.empty())
        remarks.push_back(
            fmt::format("Exception clean-up, left out of the totals: {}. --keep-cleanup counts it.", cleanup));
    return remarks;
}

std::vector<std::string> coverage_doubts(const analysis::Coverage& coverage) {
    std::vector<std::string> doubts;
    if (!coverage.gaps.empty()) {
        std::map<decode::GapCause, uint64_t> by_cause;
        for (const auto& [gap, count] : coverage.gaps) by_cause[gap.cause] += count;
        std::vector<std::string> causes;
        causes.reserve(by_cause.size());
        for (const auto& [cause, count] : by_cause)
            causes.push_back(fmt::format("{}: {}", name_of(cause), with_commas(count)));
        doubts.push_back(fmt::format(
            "The trace is incomplete: it has gaps ({}), so what was not seen may still have run.", join(causes, ", ")));
    }
    if (coverage.filtered) {
        doubts.emplace_back(
            "The trace is incomplete: an address filter left code out, so what was not seen may still have run.");
    }
    if (coverage.change) {
        for (const analysis::ChangeProblem& problem : analysis::change_problems(*coverage.change))
            doubts.push_back(valid_utf8(problem.what) + '.');
    }
    return doubts;
}

std::string nothing_lost(const analysis::Coverage& coverage) {
    if (coverage.uncompared_outcomes == 0) return "Every branch that the baseline covered is still covered.";
    return fmt::format(
        "Nothing that can be compared with the baseline is lost. It covered {} in code that has changed or gone.",
        counted(coverage.uncompared_outcomes, "branch outcome"));
}

std::string coverage_summary(const analysis::CoverageTotals& totals) {
    std::vector<std::string> parts;
    for (const auto& [name, ratio] :
         {std::pair("lines", totals.lines), {"functions", totals.functions}, {"branches", totals.branches}}) {
        if (ratio.total + ratio.ignored == 0) continue;
        const std::string unmeasured = ratio.unmeasured != 0 ? fmt::format(", {} unmeasured", ratio.unmeasured)
                                       : ratio.ignored != 0 ? fmt::format(", and {} unmeasured left out", ratio.ignored)
                                                            : "";
        parts.push_back(fmt::format("{} {} ({}/{}{})", name, ratio.percent(), ratio.covered, ratio.total, unmeasured));
    }
    return join(parts, ", ");
}

// Decisions that could not be merged often miss the same outcome, which is then said once.
std::string describe_misses(const std::vector<Decision>& decisions, MissKind kind, bool complete) {
    std::vector<std::pair<std::string, int>> outcomes;
    for (const Decision& decision : decisions) {
        if (!has_miss(decision, kind)) continue;
        std::string outcome = missing_outcome(decision, kind, complete);
        const auto same = std::ranges::find(outcomes, outcome, &std::pair<std::string, int>::first);
        if (same == outcomes.end()) {
            outcomes.emplace_back(std::move(outcome), 1);
        } else {
            ++same->second;
        }
    }
    std::vector<std::string> parts;
    parts.reserve(outcomes.size());
    for (const auto& [outcome, count] : outcomes) {
        const bool is_phrase = kind == MissKind::unmeasured || !outcome.starts_with('n');
        parts.push_back(decisions.size() == 1
                            ? outcome
                            : fmt::format("{} of {}{} {}", count, decisions.size(), is_phrase ? ":" : "", outcome));
    }
    return join(parts, "; ");
}

std::vector<MissingBranches> missing_branches(const analysis::Coverage& coverage, MissKind kind) {
    // What a change loses is mostly in lines that it does not touch.
    if (kind == MissKind::lost && coverage.change) return missing_branches(coverage.whole(), kind);
    std::vector<MissingBranches> all;
    for (const analysis::FileCoverage& file : coverage.files) {
        for (const analysis::LineCoverage& line : file.lines) {
            std::string what = describe_misses(line.decisions, kind, coverage.complete());
            // Only a baseline that lists instructions can have lost these.
            for (const auto* uncounted : {&line.range_checks, &line.cleanup}) {
                if (what.empty() && kind == MissKind::lost)
                    what = describe_misses(*uncounted, kind, coverage.complete());
            }
            if (what.empty()) continue;
            std::string text(file.text_of(line.number));
            std::ranges::replace(text, '\t', ' ');
            all.push_back({fmt::format("{}:{}", printable(file.name), line.number), std::move(what), printable(text),
                           &file, line.number});
        }
    }
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        for (const analysis::BareFunction& function : binary.functions) {
            const std::string name = printable(disasm::demangle(function.name));
            for (const Decision& decision : function.decisions) {
                if (!has_miss(decision, kind)) continue;
                const analysis::DecisionCopy& copy = decision.copies.front();
                all.push_back({fmt::format("{}:{:#x}", printable(file_name(binary.path)), copy.address),
                               missing_outcome(decision, kind, coverage.complete()),
                               name.empty() ? "" : fmt::format("{}+{:#x}", name, copy.offset), nullptr,
                               static_cast<uint32_t>(&function - binary.functions.data() + 1), &binary});
            }
        }
    }
    return all;
}

std::string line_runs_text(const std::vector<analysis::LineRun>& runs) {
    std::vector<std::string> parts;
    parts.reserve(runs.size());
    for (const auto [first, last] : runs)
        parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    return join(parts, ", ");
}

std::string two_state_notice(const analysis::Coverage& coverage, std::string_view format) {
    analysis::UnmeasuredTotal all;
    for (const analysis::UnmeasuredTotal& total : analysis::unmeasured_totals(coverage))
        all = {.lines = all.lines + total.lines,
               .functions = all.functions + total.functions,
               .outcomes = all.outcomes + total.outcomes};
    const std::string amount = amounts(all.lines, all.functions, all.outcomes);
    if (amount.empty()) return {};
    return fmt::format(
        "{} has no word for unmeasured, so this report leaves out {}, and its percentages are higher than those of the "
        "gates",
        format, amount);
}

}  // namespace cstrace::report
