#include <algorithm>
#include <array>
#include <map>

#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/review_parts.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

std::string padded_to(std::string_view text, size_t width) {
    return std::string(text).append(width - std::min(width, columns_in(text)), ' ');
}

void write_missing_branches(const std::vector<MissingBranches>& all, std::string_view title, Output& out) {
    constexpr size_t widest = 48;  // a longer cell pushes the rest of its own row along
    if (all.empty()) return;
    size_t place_width = 0;
    size_t what_width = 0;
    for (const MissingBranches& missing : all) {
        place_width = std::max(place_width, std::min(columns_in(missing.place), widest));
        if (missing.what.size() <= widest) what_width = std::max(what_width, missing.what.size());
    }
    const Style style(out.wants_colour());
    out.print("{}\n", style.heading(title));
    for (const MissingBranches& missing : all) {
        out.print("  {}  ", style.name(padded_to(missing.place, place_width)));
        out.write(missing.context.empty() ? missing.what
                                          : padded_to(missing.what, what_width) + "  " + style.faint(missing.context));
        out.write("\n");
    }
    out.write("\n");
}

// `describe` gives the text for a file, or none.
template <typename Describe>
void write_by_file(const analysis::Coverage& coverage, std::string_view title, Output& out, Describe describe) {
    const Style style(out.wants_colour());
    std::string lines;
    for (const analysis::FileCoverage& file : coverage.files) {
        const std::string text = describe(file);
        if (!text.empty()) lines += fmt::format("  {}  {}\n", style.name(printable(file.name)), text);
    }
    if (!lines.empty()) out.print("{}\n{}\n", style.heading(title), lines);
}

// "12, 30-31; functions parse, skip"
std::string unmeasured_in(const analysis::FileCoverage& file, analysis::UnmeasuredCause cause) {
    std::vector<std::string> names;
    for (const analysis::FunctionCoverage& function : file.functions) {
        if (function.calls.unmeasured() && function.calls.cause == cause)
            names.push_back(printable(analysis::brief_name(disasm::demangle(function.name))));
    }
    std::string lines = line_runs_text(analysis::missed_line_runs(file.lines, cause));
    if (names.empty()) return lines;
    return fmt::format("{}{}function{} {}", lines, lines.empty() ? "" : "; ", names.size() > 1 ? "s" : "",
                       join(names, ", "));
}

// "14, 20 (ran), 22"
std::string cleanup_in(const analysis::FileCoverage& file) {
    std::map<uint32_t, bool> ran;
    for (const analysis::LineCoverage& line : file.cleanup_lines) ran[line.number] = line.hits.covered();
    for (const analysis::LineCoverage& line : file.lines) {
        if (!line.cleanup.empty()) ran[line.number] = analysis::outcomes_of(line.cleanup).covered != 0;
    }
    std::vector<std::string> parts;
    parts.reserve(ran.size());
    for (const auto& [number, did] : ran) parts.push_back(fmt::format("{}{}", number, did ? " (ran)" : ""));
    return join(parts, ", ");
}

void write_misses(const analysis::Coverage& coverage, Output& out) {
    write_by_file(coverage, "Exception clean-up, which is not counted", out, cleanup_in);
    write_missing_branches(missing_branches(coverage, analysis::MissKind::unmeasured), "Unmeasured branches", out);
    for (const analysis::UnmeasuredTotal& total : analysis::unmeasured_totals(coverage)) {
        write_by_file(coverage, fmt::format("Unmeasured lines: {}", words_for(total.cause).phrase), out,
                      [&](const analysis::FileCoverage& file) { return unmeasured_in(file, total.cause); });
    }
    write_missing_branches(missing_branches(coverage, analysis::MissKind::missed), "Missing branches", out);
    write_by_file(
        coverage, coverage.complete() ? "Lines that never ran" : "Lines not seen to run", out,
        [](const analysis::FileCoverage& file) { return line_runs_text(analysis::missed_line_runs(file.lines)); });
}

class CoverageTable {
public:
    void add(std::string name, const analysis::CoverageTotals& totals) { rows_.emplace_back(std::move(name), totals); }

    // The last row is the total.
    void write(std::string_view heading, Output& out) const {
        const Style style(out.wants_colour());
        const analysis::CoverageTotals& total = rows_.back().second;
        size_t name_width = heading.size();
        for (const auto& row : rows_) name_width = std::max(name_width, columns_in(row.first));

        std::string top = padded_to(heading, name_width);
        for (const auto& [title, ratio] : ratio_columns) {
            if (is_shown(ratio))
                top += fmt::format("  {:>{}}", title, percent_width + 1 + fraction_width(total.*ratio));
        }
        out.print("{}\n", style.heading(top));
        for (const auto& [name, totals] : rows_) {
            const bool is_total = &totals == &total;
            out.write(is_total ? style.heading(padded_to(name, name_width)) : padded_to(name, name_width));
            for (const auto& [title, ratio] : ratio_columns) {
                if (!is_shown(ratio)) continue;
                const uint64_t covered = (totals.*ratio).covered;
                const uint64_t all = (totals.*ratio).total;
                const std::string percent = fmt::format("{:>{}}", (totals.*ratio).percent(), percent_width);
                const std::string fraction = all == 0 ? "" : fmt::format("{}/{}", covered, all);
                out.print("  {:>{}} {}", fraction, fraction_width(total.*ratio),
                          covered == all ? style.taken(percent) : style.event(percent));
            }
            out.write("\n");
        }
    }

private:
    static constexpr size_t percent_width = 6;
    static constexpr std::array<std::pair<const char*, analysis::Ratio analysis::CoverageTotals::*>, 3> ratio_columns{
        {{"Lines", &analysis::CoverageTotals::lines},
         {"Functions", &analysis::CoverageTotals::functions},
         {"Branches", &analysis::CoverageTotals::branches}}};

    static size_t fraction_width(const analysis::Ratio& total) { return 2 * std::to_string(total.total).size() + 2; }
    bool is_shown(analysis::Ratio analysis::CoverageTotals::*ratio) const {
        return ratio == &analysis::CoverageTotals::branches || (rows_.back().second.*ratio).total != 0;
    }

    std::vector<std::pair<std::string, analysis::CoverageTotals>> rows_;
};

void write_bare_functions(const analysis::CoveredBinary& binary, Output& out) {
    const Style style(out.wants_colour());
    out.print("{}\n", style.heading(fmt::format("{} has no debug information", printable(binary.path))));
    out.print("{}\n",
              style.faint(fmt::format("  {:>10}  {:>12}  {:>9}  {}", "Address", "Calls", "Branches", "Function")));
    for (const analysis::BareFunction& function : binary.functions) {
        const analysis::Ratio outcomes = analysis::outcomes_of(function.decisions);
        out.print("  {:>#10x}  {:>12}  {:>9}  {}\n", function.code.start,
                  function.name.empty() ? "-" : with_commas(function.calls),
                  outcomes.total == 0 ? "-" : fmt::format("{}/{}", outcomes.covered, outcomes.total),
                  function.name.empty() ? "(no symbol)" : printable(disasm::demangle(function.name)));
    }
    out.write("\n");
}

}  // namespace

// The table comes last, where a terminal or a job's log leaves it in view.
void write_coverage_text(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out) {
    if (!layout.summary_only) {
        for (const analysis::CoveredBinary& binary : coverage.binaries) {
            if (!binary.has_lines && !coverage.change) write_bare_functions(binary, out);
        }
        write_misses(coverage, out);
        if (!coverage.files.empty()) write_tests_text(coverage, out);
    }
    write_missing_branches(missing_branches(coverage, analysis::MissKind::lost), "Covered in the baseline, and not now",
                           out);

    CoverageTable table;
    for (const analysis::FileCoverage& file : coverage.files) table.add(printable(file.name), file.totals);
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        if (!binary.has_lines && !coverage.change) table.add(printable(binary.path), binary.totals);
    }
    table.add("Total", coverage.totals);
    const bool has_table = !coverage.change || !coverage.files.empty();
    if (has_table) table.write(coverage.change ? "Changed lines of" : "File", out);

    const Style style(out.wants_colour());
    const std::vector<std::string> remarks = coverage_remarks(coverage), doubts = coverage_doubts(coverage);
    if (has_table && (!doubts.empty() || coverage.emulated || coverage.lost_outcomes == 0U || !remarks.empty()))
        out.write("\n");
    for (const std::string& remark : remarks) out.print("{}\n", remark);
    if (coverage.lost_outcomes == 0U) out.print("{}\n", nothing_lost(coverage));
    for (const std::string& doubt : doubts) out.print("{}\n", style.problem(doubt));
    if (coverage.emulated) out.print("{}\n", style.faint(emulation_notice));
}

}  // namespace cstrace::report
