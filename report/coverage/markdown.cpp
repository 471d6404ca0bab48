// For a pull request or a job summary, in GitHub's dialect.

#include <algorithm>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/review_words.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// GitHub refuses a comment of more than 65,536 characters, and there can be five lists.
constexpr size_t markdown_table_budget = 12000;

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

void write_markdown_misses(const std::vector<MissingBranches>& all, Output& out) {
    std::vector<std::string> rows;
    rows.reserve(all.size());
    for (const MissingBranches& missing : all) {
        const std::string code =
            missing.context.empty() ? "" : fmt::format("<code>{}</code>", markdown_text(missing.context));
        rows.push_back(fmt::format("| {} | {} | {} |\n", markdown_text(missing.place), missing.what, code));
    }
    out.write("| Where | What | Code |\n|---|---|---|\n");
    write_markdown_rows(rows, out);
}

void add_line_misses(const analysis::Coverage& coverage, analysis::UnmeasuredCause cause,
                     std::vector<MissingBranches>& misses) {
    const std::string what = cause != analysis::UnmeasuredCause::none
                                 ? fmt::format("unmeasured: {}", words_for(cause).phrase)
                             : coverage.complete() ? "never ran"
                                                   : "not seen to run";
    for (const analysis::FileCoverage& file : coverage.files) {
        for (const analysis::LineRun& run : analysis::missed_line_runs(file.lines, cause)) {
            std::string text(file.text_of(run.first));
            std::ranges::replace(text, '\t', ' ');
            misses.push_back({.place = fmt::format("{}:{}", file.name, line_runs_text({run})),
                              .what = what,
                              .context = text,
                              .file = &file,
                              .line = run.first});
        }
    }
}

// Lines and outcomes, in the order of the source. A line that never ran stands for its decisions too.
std::vector<MissingBranches> misses_of_change(const analysis::Coverage& coverage) {
    std::vector<MissingBranches> misses;
    add_line_misses(coverage, analysis::UnmeasuredCause::none, misses);
    for (const analysis::UnmeasuredTotal& total : analysis::unmeasured_totals(coverage))
        add_line_misses(coverage, total.cause, misses);
    for (const analysis::MissKind kind : {analysis::MissKind::missed, analysis::MissKind::unmeasured}) {
        for (MissingBranches& missing : missing_branches(coverage, kind)) {
            const auto line =
                std::ranges::lower_bound(missing.file->lines, missing.line, {}, &analysis::LineCoverage::number);
            if (kind == analysis::MissKind::unmeasured) missing.what.insert(0, "unmeasured: ");
            if (line->hits.covered()) misses.push_back(std::move(missing));
        }
    }
    std::ranges::stable_sort(misses, {}, [](const MissingBranches& miss) { return std::pair(miss.file, miss.line); });
    return misses;
}

void write_markdown_tests(const analysis::Coverage& coverage, Output& out) {
    constexpr size_t most_shown_at_once = 10;
    std::vector<std::string> rows;
    for (const TestRow& test : test_rows(coverage)) {
        rows.push_back(fmt::format("| {} | {} | {} |\n", markdown_text(test.name), with_commas(test.lines),
                                   markdown_text(test.unique_places)));
    }
    if (rows.empty())
        return out.print("No test reaches {}.\n\n", coverage.change ? "the change" : "a line of this report");
    out.print("<details{}><summary>{}{}</summary>\n\n| Test | Lines | Covered by it alone |\n|---|--:|---|\n",
              rows.size() <= most_shown_at_once ? " open" : "", counted(rows.size(), "test"),
              !coverage.change   ? ""
              : rows.size() == 1 ? " reaches the change"
                                 : " reach the change");
    write_markdown_rows(rows, out);
    out.write("\n</details>\n\n");
}

void write_markdown_files(const analysis::Coverage& coverage, Output& out) {
    std::vector<std::pair<std::string_view, analysis::CoverageTotals>> entries;
    for (const analysis::FileCoverage& file : coverage.files) entries.emplace_back(file.name, file.totals);
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        if (!binary.has_lines && !coverage.change) entries.emplace_back(binary.path, binary.totals);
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
    out.write("\n");
}

void write_markdown_heading(const analysis::Coverage& coverage, Output& out) {
    const std::string summary = coverage_summary(coverage.totals);
    out.print("## Coverage{}: {}\n\n", coverage.change ? " of the change" : "", summary.empty() ? "no code" : summary);
    std::vector<std::string> warnings;
    for (const std::string& doubt : coverage_doubts(coverage))
        warnings.push_back(fmt::format("> **Warning:** {}\n\n", markdown_text(doubt)));
    write_markdown_rows(warnings, out);
}

}  // namespace

void write_coverage_markdown(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out) {
    const bool has_code = !coverage.change || !coverage.files.empty();
    write_markdown_heading(coverage, out);
    if (coverage.change && has_code && !layout.summary_only) {
        const std::vector<MissingBranches> misses = misses_of_change(coverage);
        misses.empty() ? out.write("Every changed line with code ran, with all its branches.\n")
                       : write_markdown_misses(misses, out);
        out.write("\n");
    }
    if (coverage.lost_outcomes == 0U) out.print("{}\n\n", nothing_lost(coverage));
    if (const std::vector<MissingBranches> lost = missing_branches(coverage, analysis::MissKind::lost); !lost.empty()) {
        out.write("### Covered in the baseline, and not now\n\n");
        write_markdown_misses(lost, out);
        out.write("\n### Files\n\n");
    }
    if (has_code) write_markdown_files(coverage, out);
    if (has_code && coverage.tests && !layout.summary_only) write_markdown_tests(coverage, out);
    const std::vector<MissingBranches> missing = missing_branches(coverage, analysis::MissKind::missed);
    if (!coverage.change && !layout.summary_only && !missing.empty()) {
        out.print("<details><summary>Missing branches, in {}</summary>\n\n", counted(missing.size(), "place"));
        write_markdown_misses(missing, out);
        out.write("\n</details>\n\n");
    }
    for (const std::string& remark : coverage_remarks(coverage)) out.print("{}\n\n", markdown_text(remark));
    if (coverage.change) out.print("All the code: {}.\n\n", coverage_summary(coverage.whole().totals));
    if (coverage.emulated) out.print("{}\n", emulation_notice);
}

}  // namespace cstrace::report
