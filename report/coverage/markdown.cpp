// For a pull request or a job summary, in GitHub's dialect.
#include <algorithm>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// GitHub refuses a comment of more than 65,536 characters.
constexpr size_t markdown_table_budget = 18000;

// Entities, unlike backslashes, also work in a table cell and stop "@name" and "#12" from becoming links.
std::string markdown_text(std::string_view text) {
    std::string safe;
    for (const char c : valid_utf8(printable(text))) {
        switch (c) {
        case '<': safe += "&lt;"; break;
        case '>': safe += "&gt;"; break;
        case '&': safe += "&amp;"; break;
        case '@':
        case '#': safe += fmt::format("{}&#8203;", c); break;
        default:
            if (std::string_view("\\`*_[]|~$!").find(c) != std::string_view::npos) safe += '\\';
            safe += c;
        }
    }
    return safe;
}

std::string markdown_cells(const analysis::CoverageTotals& totals) {
    std::string cells;
    for (const analysis::Ratio& ratio : {totals.lines, totals.functions, totals.branches}) {
        cells += ratio.total == 0 ? " - |" : fmt::format(" {} ({}/{}) |", ratio.percent(), ratio.covered, ratio.total);
    }
    return cells;
}

void write_markdown_rows(const std::vector<std::string>& rows, Output& out) {
    size_t size = 0;
    for (size_t index = 0; index < rows.size(); ++index) {
        size += rows[index].size();
        if (size > markdown_table_budget) return out.print("\nAnd {} more.\n", with_commas(rows.size() - index));
        out.write(rows[index]);
    }
}

void write_markdown_branches(const std::vector<MissingBranches>& all, Output& out) {
    std::vector<std::string> rows;
    rows.reserve(all.size());
    for (const MissingBranches& missing : all) {
        const std::string code =
            missing.context.empty() ? "" : fmt::format("<code>{}</code>", markdown_text(missing.context));
        rows.push_back(fmt::format("| {} | {} | {} |\n", markdown_text(missing.place), missing.what, code));
    }
    out.write("| Where | Branch | Code |\n|---|---|---|\n");
    write_markdown_rows(rows, out);
}

}  // namespace

void write_coverage_markdown(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out) {
    out.print("## Coverage: {}\n\n", coverage_summary(coverage.totals));
    for (const std::string& doubt : coverage_doubts(coverage)) out.print("> **Warning:** {}\n\n", doubt);
    if (coverage.lost_outcomes == 0U) out.print("{}\n\n", nothing_lost(coverage));
    if (const std::vector<MissingBranches> lost = missing_branches(coverage, analysis::MissKind::lost); !lost.empty()) {
        out.write("### Covered in the baseline, and not now\n\n");
        write_markdown_branches(lost, out);
        out.write("\n### Files\n\n");
    }

    std::vector<std::pair<std::string_view, analysis::CoverageTotals>> entries;
    for (const analysis::FileCoverage& file : coverage.files) entries.emplace_back(file.name, file.totals);
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        if (!binary.has_lines) entries.emplace_back(binary.path, binary.totals);
    }
    // Those with most to cover come first, since a long table is cut.
    std::ranges::stable_sort(entries, std::greater(), [](const auto& entry) {
        return entry.second.branches.total - entry.second.branches.covered;
    });
    std::vector<std::string> rows{fmt::format("| **Total** |{}\n", markdown_cells(coverage.totals))};
    for (const auto& [name, totals] : entries)
        rows.push_back(fmt::format("| {} |{}\n", markdown_text(name), markdown_cells(totals)));
    out.write("| File | Lines | Functions | Branches |\n|---|--:|--:|--:|\n");
    write_markdown_rows(rows, out);

    const std::vector<MissingBranches> missing = missing_branches(coverage, analysis::MissKind::missed);
    if (!layout.summary_only && !missing.empty()) {
        out.print("\n<details><summary>Missing branches, in {}</summary>\n\n", counted(missing.size(), "place"));
        write_markdown_branches(missing, out);
        out.write("\n</details>\n");
    }
    if (coverage.emulated) out.print("\n{}\n", emulation_notice);
}

}  // namespace cstrace::report
