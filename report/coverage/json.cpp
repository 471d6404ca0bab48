// Written piece by piece with one line or function on each line of text, so that large reports stay small and diff
// well.
#include <fmt/ranges.h>
#include <algorithm>

#include <utility>

#include "base/json.h"
#include "disasm/branch_names.h"
#include "report/coverage/formats.h"
#include "report/coverage/review_parts.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

std::string totals_json(const analysis::CoverageTotals& totals) {
    const auto amount = [](std::string_view name, uint64_t count) {
        return count == 0 ? "" : fmt::format(R"(, "{}": {})", name, count);
    };
    const auto ratio = [&](const analysis::Ratio& one) {
        return fmt::format(R"({{"covered": {}, "total": {}{}}})", one.covered, one.total,
                           amount("unmeasured", one.unmeasured) + amount("ignored", one.ignored));
    };
    return fmt::format(R"({{"lines": {}, "functions": {}, "branches": {}}})", ratio(totals.lines),
                       ratio(totals.functions), ratio(totals.branches));
}

// Empty unless it is unmeasured.
std::string cause_json(const analysis::Hits& hits) {
    return hits.unmeasured() ? fmt::format(R"(, "unmeasured": "{}")", words_for(hits.cause).name) : "";
}

class CoverageJson {
public:
    CoverageJson(const analysis::Coverage& coverage, Output& out) : coverage_(coverage), out_(out) {}

    void write() {
        out_.write("{\n  \"format\": \"cstrace-coverage\", \"version\": 1,\n");
        out_.print(R"(  "complete": {}, "filtered": {}, "emulated": {}, "root": {})", coverage_.complete(),
                   coverage_.filtered, coverage_.emulated, json_string(coverage_.root));
        out_.print(R"(, "view": "{}")", coverage_.view == analysis::CoverageView::source ? "source" : "object-code");
        out_.print(",\n  \"totals\": {}", totals_json(coverage_.totals));
        out_.print(",\n  \"cleanup\": {}", totals_json(coverage_.cleanup));
        if (coverage_.lost_outcomes) {
            out_.print(",\n  \"lost_since_baseline\": {}, \"not_compared\": {}", *coverage_.lost_outcomes,
                       coverage_.uncompared_outcomes);
        }
        list("  ", "gaps", coverage_.gaps, [&](const auto& gap) {
            out_.print(R"("cause": "{}", "count": {}, "detail": {})", name_of(gap.first.cause), gap.second,
                       json_string(gap.first.detail));
        });
        write_review_json(coverage_, out_);
        list("  ", "binaries", coverage_.binaries,
             [&](const analysis::CoveredBinary& binary) { write_binary(binary); });
        list("  ", "files", coverage_.files, [&](const analysis::FileCoverage& file) { write_file(file); });
        out_.write("\n}\n");
    }

private:
    template <typename Items, typename WriteFields>
    void list(std::string_view indent, std::string_view name, const Items& items, WriteFields write_fields) {
        out_.print(",\n{}\"{}\": [", indent, name);
        const char* comma = "";
        for (const auto& item : items) {
            out_.print("{}\n{}  {{", std::exchange(comma, ","), indent);
            write_fields(item);
            out_.write("}");
        }
        out_.write(items.empty() ? "]" : fmt::format("\n{}]", indent));
    }

    void write_decision(const analysis::Decision& decision) {
        const analysis::DecisionCopy& first = decision.copies.front();
        const std::vector<analysis::Outcome>& outcomes = decision.outcomes;
        out_.print(R"("binary": {}, "address": "{:#x}", "function": {}, "instruction": {})", first.binary,
                   first.address, json_string(disasm::demangle(first.function)),
                   json_string(coverage_.mnemonic_of(first, disassembler_)));
        if (decision.kind == analysis::DecisionKind::multiway) {
            list("          ", "cases", outcomes, [&](const analysis::Outcome& outcome) {
                out_.print(R"("line": {}, "count": {}{}{})", outcome.next_line, outcome.hits.count,
                           cause_json(outcome.hits), outcome.lost ? R"(, "lost": true)" : "");
            });
        } else {
            const bool is_branch = decision.kind == analysis::DecisionKind::branch;
            out_.print(R"(, "{}": {}, "{}": {})", is_branch ? "taken" : "true", outcomes[1].hits.count,
                       is_branch ? "not_taken" : "false", outcomes[0].hits.count);
        }
        out_.print(R"(, "column": {}, "copies": {})", decision.column, decision.copies.size());
        const auto unmeasured = std::ranges::find_if(outcomes, &analysis::Hits::unmeasured, &analysis::Outcome::hits);
        if (unmeasured != outcomes.end()) out_.write(cause_json(unmeasured->hits));
        if (has_miss(decision, analysis::MissKind::lost)) out_.write(R"(, "lost": true)");
    }

    // Each kind has a list of its own, so that everything in "branches" has "taken" and "not_taken".
    void write_decisions(const std::vector<analysis::Decision>& decisions) {
        using enum analysis::DecisionKind;
        for (const auto& [kind, name] :
             {std::pair(branch, "branches"), {condition, "conditions"}, {multiway, "switches"}}) {
            std::vector<const analysis::Decision*> of_kind;
            for (const analysis::Decision& decision : decisions) {
                if (decision.kind == kind) of_kind.push_back(&decision);
            }
            if (!of_kind.empty())
                list("        ", name, of_kind, [&](const analysis::Decision* one) { write_decision(*one); });
            if (of_kind.empty() && kind == branch) out_.write(R"(, "branches": [])");
        }
    }

    void write_cleanup(const std::vector<analysis::Decision>& decisions) {
        list("        ", "cleanup", decisions, [&](const analysis::Decision& one) { write_decision(one); });
    }

    void write_binary(const analysis::CoveredBinary& binary) {
        out_.print(R"("path": {}, "build_id": {}, "debug_information": {})", json_string(binary.path),
                   json_string(binary.build_id), binary.has_lines);
        if (binary.has_lines) return;
        out_.print(",\n      \"totals\": {}", totals_json(binary.totals));
        list("      ", "functions", binary.functions, [&](const analysis::BareFunction& function) {
            out_.print(R"("name": {}, "address": "{:#x}", "calls": {}, "ran": {})",
                       json_string(disasm::demangle(function.name)), function.code.start, function.calls, function.ran);
            write_decisions(function.decisions);
        });
    }

    void write_file(const analysis::FileCoverage& file) {
        out_.print("\"path\": {},\n      \"totals\": {}", json_string(file.name), totals_json(file.totals));
        list("      ", "functions", file.functions, [&](const analysis::FunctionCoverage& function) {
            out_.print(R"("name": {}, "line": {}, "calls": {}{})", json_string(disasm::demangle(function.name)),
                       function.line, function.calls.count, cause_json(function.calls));
        });
        list("      ", "lines", file.lines, [&](const analysis::LineCoverage& line) {
            out_.print(R"("line": {}, "count": {}{})", line.number, line.hits.count, cause_json(line.hits));
            if (coverage_.tests && line.hits.covered()) out_.print(R"(, "tests": [{}])", fmt::join(line.tests, ", "));
            // By which a later run finds the line again once it has moved.
            if (!line.decisions.empty()) out_.print(R"(, "text": {})", json_string(file.text_of(line.number)));
            write_decisions(line.decisions);
            if (!line.cleanup.empty()) write_cleanup(line.cleanup);
        });
        if (file.cleanup_lines.empty()) return;
        list("      ", "cleanup_lines", file.cleanup_lines, [&](const analysis::LineCoverage& line) {
            out_.print(R"("line": {}, "count": {})", line.number, line.hits.count);
            if (!line.cleanup.empty()) write_cleanup(line.cleanup);
        });
    }

    const analysis::Coverage& coverage_;
    Output& out_;
    disasm::Disassembler disassembler_;
};

}  // namespace

void write_coverage_json(const analysis::Coverage& coverage, const CoverageLayout& /*layout*/, Output& out) {
    CoverageJson(coverage, out).write();
}

}  // namespace cstrace::report
