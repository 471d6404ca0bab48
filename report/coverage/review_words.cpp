#include "report/coverage/review_words.h"

#include <fmt/format.h>
#include <algorithm>

#include "analysis/review/test_lines.h"
#include "base/text.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// "a.h, b.h and 12 more"
std::string first_few_names(const std::vector<std::string>& names) {
    constexpr size_t most = 5;
    if (names.size() <= most) return printable(join(names, ", "));
    return fmt::format("{} and {} more", printable(join({names.begin(), names.begin() + most}, ", ")),
                       with_commas(names.size() - most));
}

std::string unique_places_text(const std::vector<analysis::LinesInFile>& files) {
    constexpr size_t most_runs = 6;
    std::vector<std::string> parts;
    size_t room = most_runs;
    bool is_cut = false;
    for (const analysis::LinesInFile& lines : files) {
        const size_t shown = std::min(room, lines.runs.size());
        if (shown != 0)
            parts.push_back(
                fmt::format("{}:{}", printable(lines.file->name),
                            line_runs_text({lines.runs.begin(), lines.runs.begin() + static_cast<ptrdiff_t>(shown)})));
        is_cut |= shown < lines.runs.size();
        room -= shown;
    }
    return join(parts, "; ") + (is_cut ? ", ..." : "");
}

}  // namespace

std::vector<std::string> change_remarks(const analysis::Coverage& coverage) {
    if (!coverage.change) return {};
    const analysis::Change& change = *coverage.change;
    std::vector<std::string> remarks;
    if (coverage.files.empty()) {
        const bool is_certain = change.unbuilt_sources.empty() && change.stale.empty();
        remarks.emplace_back(
            is_certain ? "The diff adds or changes no code that is in these binaries, so there is nothing to cover."
                       : "No line of the diff has code in these binaries.");
    }
    if (!change.unbuilt_headers.empty())
        remarks.push_back(
            fmt::format("Changed headers with no code in any binary: {}.", first_few_names(change.unbuilt_headers)));
    if (!change.left_out.empty())
        remarks.push_back(fmt::format("Changed, and left out by --root, --include or --exclude: {}.",
                                      first_few_names(change.left_out)));
    return remarks;
}

std::vector<TestRow> test_rows(const analysis::Coverage& coverage) {
    if (!coverage.tests) return {};
    const auto unique_lines = analysis::unique_lines_by_test(coverage);
    std::vector<TestRow> rows;
    for (size_t i = 0; i < coverage.tests->size(); ++i) {
        const analysis::TestCoverage& test = (*coverage.tests)[i];
        if (test.lines != 0)
            rows.push_back({printable(test.name), test.lines, test.unique_lines, unique_places_text(unique_lines[i])});
    }
    std::ranges::stable_sort(rows, std::greater(),
                             [](const TestRow& row) { return std::pair(row.unique_lines, row.lines); });
    return rows;
}

}  // namespace cstrace::report
