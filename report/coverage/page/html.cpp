// One page with everything in it. Its summary is plain HTML, and the scripts beside this file draw the rest.

#include <algorithm>
#include <kainjow/mustache.hpp>
#include <utility>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/page/html_data.h"
#include "report/coverage/words.h"
#include "report/coverage_page.h"

namespace cstrace::report {
namespace {

namespace mustache = kainjow::mustache;

std::string page_text(std::string_view text) { return valid_utf8(printable(text)); }

mustache::list page_texts(const std::vector<std::string>& texts) {
    mustache::list list;
    for (const std::string& text : texts) list.emplace_back(page_text(text));
    return list;
}

mustache::list page_ratios(const analysis::CoverageTotals& totals) {
    mustache::list ratios;
    for (const auto& [title, ratio] :
         {std::pair("Lines", totals.lines), {"Functions", totals.functions}, {"Branches", totals.branches}}) {
        const uint64_t thousandths = ratio.total == 0 ? 0 : ratio.covered * 1000 / ratio.total;
        const uint64_t unmeasured = ratio.total == 0 ? 0 : ratio.unmeasured * 1000 / ratio.total;
        ratios.emplace_back(mustache::object{
            {"title", title},
            {"any", ratio.total != 0},
            {"percent", ratio.percent()},
            {"covered", with_commas(ratio.covered)},
            {"total", with_commas(ratio.total)},
            {"unmeasured",
             ratio.unmeasured != 0 ? mustache::data(with_commas(ratio.unmeasured)) : mustache::data(false)},
            {"thousandths", std::to_string(thousandths)},
            {"bar",
             fmt::format(R"(<i class="bar" style="--part:{};--unmeasured-part:{}"></i>)", thousandths, unmeasured)}});
    }
    return ratios;
}

mustache::object page_row(const char* scope, size_t index, std::string_view name,
                          const analysis::CoverageTotals& totals) {
    return {{"scope", scope},
            {"index", std::to_string(index)},
            {"folder", page_text(name.substr(0, name.size() - file_name(name).size()))},
            {"name", page_text(file_name(name))},
            {"ratios", page_ratios(totals)},
            {"missing", std::to_string(totals.branches.total - totals.branches.covered)}};
}

// Those of the whole report, then those of the change.
mustache::list page_rows(const analysis::Coverage& coverage) {
    const analysis::Coverage& whole = coverage.whole();
    mustache::list rows;
    for (const analysis::FileCoverage& file : whole.files)
        rows.emplace_back(page_row("all", rows.size(), file.name, file.totals));
    for (const analysis::CoveredBinary& binary : whole.binaries) {
        if (!binary.has_lines) rows.emplace_back(page_row("all", rows.size(), binary.path, binary.totals));
    }
    if (!coverage.change) return rows;
    for (const analysis::FileCoverage& file : coverage.files)
        rows.emplace_back(page_row("change", page_row_of(whole, file.name), file.name, file.totals));
    return rows;
}

mustache::object page_scope(const char* name, const analysis::Coverage& coverage) {
    return {
        {"name", name}, {"totals", page_ratios(coverage.totals)}, {"remarks", page_texts(coverage_remarks(coverage))}};
}

mustache::list page_lost_branches(const analysis::Coverage& whole) {
    mustache::list lost;
    for (const MissingBranches& missing : missing_branches(whole, analysis::MissKind::lost)) {
        const auto is_bare = [](const analysis::CoveredBinary& binary) { return !binary.has_lines; };
        const size_t row = missing.file != nullptr
                               ? page_row_of(whole, missing.file->name)
                               : whole.files.size() + std::count_if(whole.binaries.data(), missing.binary, is_bare);
        lost.emplace_back(mustache::object{{"place", page_text(missing.place)},
                                           {"what", missing.what},
                                           {"context", page_text(missing.context)},
                                           {"file", std::to_string(row)},
                                           {"line", std::to_string(missing.line)}});
    }
    return lost;
}

mustache::data page_summary(const analysis::Coverage& coverage) {
    mustache::list binaries;
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        binaries.emplace_back(mustache::object{{"name", page_text(file_name(binary.path))},
                                               {"path", page_text(binary.path)},
                                               {"build_id", page_text(binary.build_id)}});
    }
    mustache::list scopes{mustache::data(page_scope("all", coverage.whole()))};
    if (coverage.change) scopes.emplace_back(page_scope("change", coverage));
    const mustache::list doubts = page_texts(coverage_doubts(coverage));
    const mustache::list lost = page_lost_branches(coverage.whole());
    const std::string& subject = coverage.binaries.size() == 1 ? coverage.binaries.front().path : coverage.root;
    return mustache::object{
        {"title", page_text(file_name(subject))},
        {"version", CSTRACE_VERSION},
        {"complete", coverage.complete()},
        {"emulated", coverage.emulated ? mustache::data(std::string(emulation_notice)) : mustache::data(false)},
        {"has_change", coverage.change.has_value()},
        {"scope", coverage.change ? "change" : "all"},
        {"scopes", scopes},
        {"any_lost", !lost.empty()},
        {"lost", lost},
        {"any_doubts", !doubts.empty()},
        {"doubts", doubts},
        {"rows", page_rows(coverage)},
        {"binaries", binaries},
        {"style", std::string(coverage_page::css)},
        {"script", std::string(coverage_page::js)}};
}

}  // namespace

void write_coverage_html(const analysis::Coverage& coverage, const CoverageLayout& /*layout*/, Output& out) {
    mustache::mustache page{std::string(coverage_page::html)};
    page.render(page_summary(coverage), [&](const std::string& text) { out.write(text); });
    write_page_data(coverage, out);  // too large to pass through the template, which leaves the body open for it
    out.write("</body>\n</html>\n");
}

}  // namespace cstrace::report
