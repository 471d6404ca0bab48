#include "report/coverage/review_parts.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "analysis/review/test_lines.h"
#include "base/json.h"
#include "base/style.h"
#include "base/text.h"
#include "report/coverage/review_words.h"

namespace cstrace::report {
namespace {

std::string json_strings(const std::vector<std::string>& texts) {
    std::vector<std::string> quoted;
    std::ranges::transform(texts, std::back_inserter(quoted), json_string);
    return fmt::format("[{}]", join(quoted, ", "));
}

void write_tests_json(const analysis::Coverage& coverage, Output& out) {
    const auto unique_lines = analysis::unique_lines_by_test(coverage);
    out.write(",\n  \"tests\": [");
    for (size_t i = 0; i < coverage.tests->size(); ++i) {
        const analysis::TestCoverage& test = (*coverage.tests)[i];
        std::vector<std::string> files;
        for (const analysis::LinesInFile& lines : unique_lines[i]) {
            files.push_back(fmt::format(R"({{"path": {}, "lines": [{}]}})", json_string(lines.file->name),
                                        fmt::join(lines.numbers, ", ")));
        }
        out.print(R"({}    {{"name": {}, "lines": {}, "unique": [{}]}})", i == 0 ? "\n" : ",\n", json_string(test.name),
                  test.lines, join(files, ", "));
    }
    out.write(coverage.tests->empty() ? "]" : "\n  ]");
}

// lcov takes only letters, digits and underscores, so two names can become one.
std::string lcov_test_name(std::string name, std::set<std::string>& taken) {
    std::ranges::replace_if(
        name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    std::string unique = name;
    for (int repeat = 2; !taken.insert(unique).second; ++repeat) unique = fmt::format("{}_{}", name, repeat);
    return unique;
}

}  // namespace

void write_tests_text(const analysis::Coverage& coverage, Output& out) {
    if (!coverage.tests) return;
    const Style style(out.wants_colour());
    const std::vector<TestRow> rows = test_rows(coverage);
    if (rows.empty())
        return out.print("No test reaches {}.\n\n", coverage.change ? "the change" : "a line of this report");
    out.print("{}\n{}\n", style.heading(coverage.change ? "Tests that reach the change" : "Tests"),
              style.faint(fmt::format("  {:>7}  {:>7}  Test, and the lines that it alone covers", "Lines", "Alone")));
    for (const TestRow& row : rows) {
        out.print("  {:>7}  {:>7}  {}{}\n", with_commas(row.lines), with_commas(row.unique_lines), style.name(row.name),
                  row.unique_places.empty() ? "" : "  " + style.faint(row.unique_places));
    }
    out.write("\n");
}

void write_review_json(const analysis::Coverage& coverage, Output& out) {
    if (const std::optional<analysis::Change>& change = coverage.change) {
        out.print(R"(,{}  "diff": {{"unbuilt_sources": {}, "unbuilt_headers": {}, "left_out": {}, "stale": {}}})", '\n',
                  json_strings(change->unbuilt_sources), json_strings(change->unbuilt_headers),
                  json_strings(change->left_out), json_strings(change->stale));
    }
    if (coverage.tests) write_tests_json(coverage, out);
}

void write_tests_lcov(const analysis::Coverage& coverage, const CoverageLayout& layout, const std::string& suffix,
                      Output& out) {
    if (!coverage.tests) return;
    std::set<std::string> taken;
    std::vector<std::string> names;
    for (const analysis::TestCoverage& test : *coverage.tests)
        names.push_back(lcov_test_name(test.name, taken) + (suffix.empty() ? "" : "_" + suffix));
    for (const analysis::FileCoverage& file : coverage.files) {
        std::map<uint32_t, std::vector<uint32_t>> lines_by_test;
        for (const analysis::LineCoverage& line : file.lines) {
            for (const uint32_t test : line.tests) lines_by_test[test].push_back(line.number);
        }
        for (const auto& [test, lines] : lines_by_test) {
            out.print("TN:{}\nSF:{}\nDA:{},1\nLF:{}\nLH:{}\nend_of_record\n", names[test],
                      printable(layout.relative_paths ? file.name : file.path), fmt::join(lines, ",1\nDA:"),
                      lines.size(), lines.size());
        }
    }
}

}  // namespace cstrace::report
