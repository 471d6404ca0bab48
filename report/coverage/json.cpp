// Written piece by piece with one line or function on each line of text, so that large reports stay small and diff
// well.
#include <utility>

#include "base/json.h"
#include "disasm/branch_names.h"
#include "report/coverage/formats.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

std::string totals_json(const analysis::CoverageTotals& totals) {
    const auto ratio = [](const analysis::Ratio& one) {
        return fmt::format(R"({{"covered": {}, "total": {}}})", one.covered, one.total);
    };
    return fmt::format(R"({{"lines": {}, "functions": {}, "branches": {}}})", ratio(totals.lines),
                       ratio(totals.functions), ratio(totals.branches));
}

class CoverageJson {
public:
    CoverageJson(const analysis::Coverage& coverage, Output& out) : coverage_(coverage), out_(out) {}

    void write() {
        out_.write("{\n  \"format\": \"cstrace-coverage\", \"version\": 1,\n");
        out_.print(R"(  "complete": {}, "filtered": {}, "emulated": {}, "root": {})", coverage_.complete(),
                   coverage_.filtered, coverage_.emulated, json_string(coverage_.root));
        out_.print(",\n  \"totals\": {}", totals_json(coverage_.totals));
        if (coverage_.lost_outcomes) {
            out_.print(",\n  \"lost_since_baseline\": {}, \"not_compared\": {}", *coverage_.lost_outcomes,
                       coverage_.uncompared_outcomes);
        }
        list("  ", "gaps", coverage_.gaps, [&](const auto& gap) {
            out_.print(R"("cause": "{}", "count": {}, "detail": {})", name_of(gap.first.cause), gap.second,
                       json_string(gap.first.detail));
        });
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

    void write_branches(const std::vector<analysis::BranchCoverage>& branches) {
        if (branches.empty()) return out_.write(R"(, "branches": [])");
        list("        ", "branches", branches, [&](const analysis::BranchCoverage& branch) {
            out_.print(
                R"("binary": {}, "address": "{:#x}", "function": {}, "instruction": {}, "taken": {}, "not_taken": {})",
                branch.binary, branch.address, json_string(disasm::demangle(branch.function)),
                json_string(coverage_.instruction_of(branch, disassembler_).mnemonic), branch.taken.count,
                branch.not_taken.count);
            if (branch.taken.lost || branch.not_taken.lost) out_.write(R"(, "lost": true)");
        });
    }

    void write_binary(const analysis::CoveredBinary& binary) {
        out_.print(R"("path": {}, "build_id": {}, "debug_information": {})", json_string(binary.path),
                   json_string(binary.build_id), binary.has_lines);
        if (binary.has_lines) return;
        out_.print(",\n      \"totals\": {}", totals_json(binary.totals));
        list("      ", "functions", binary.functions, [&](const analysis::BareFunction& function) {
            out_.print(R"("name": {}, "address": "{:#x}", "calls": {}, "ran": {})",
                       json_string(disasm::demangle(function.name)), function.code.start, function.calls, function.ran);
            write_branches(function.branches);
        });
    }

    void write_file(const analysis::FileCoverage& file) {
        out_.print("\"path\": {},\n      \"totals\": {}", json_string(file.name), totals_json(file.totals));
        list("      ", "functions", file.functions, [&](const analysis::FunctionCoverage& function) {
            out_.print(R"("name": {}, "line": {}, "calls": {})", json_string(disasm::demangle(function.name)),
                       function.line, function.calls);
        });
        list("      ", "lines", file.lines, [&](const analysis::LineCoverage& line) {
            out_.print(R"("line": {}, "count": {})", line.number, line.count);
            // By which a later run finds the line again once it has moved.
            if (!line.branches.empty()) out_.print(R"(, "text": {})", json_string(file.text_of(line.number)));
            write_branches(line.branches);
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
