#include "analysis/review/test_lines.h"

#include <fmt/format.h>
#include <algorithm>
#include <map>
#include <set>

#include "analysis/coverage/line_finder.h"
#include "analysis/names.h"
#include "analysis/review/test_functions.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

decode::BinaryProfile as_counts(const decode::TestReach& test) {
    decode::BinaryProfile counts;
    for (const auto& [start, end] : test.spans) counts.ranges.push_back({.start = start, .end = end, .count = 1});
    for (const uint64_t address : test.taken) counts.branches.push_back({.address = address, .taken = 1});
    for (const uint64_t address : test.not_taken) counts.branches.push_back({.address = address, .not_taken = 1});
    return counts;
}

void count_test_lines(Coverage& coverage) {
    std::vector<TestCoverage>& tests = *coverage.tests;
    for (TestCoverage& test : tests) test.lines = test.unique_lines = 0;
    for (const FileCoverage& file : coverage.files) {
        for (const LineCoverage& line : file.lines) {
            for (const uint32_t test : line.tests) ++tests[test].lines;
            if (line.tests.size() == 1) ++tests[line.tests.front()].unique_lines;
        }
    }
}

void warn_of_inlined_tests(Coverage& coverage, const std::vector<std::string>& patterns) {
    std::set<std::string> tests, absent;
    for (const TestCoverage& test : *coverage.tests) tests.insert(test.name.substr(0, test.name.find('#')));
    for (const FileCoverage& file : coverage.files) {
        for (const FunctionCoverage& function : file.functions) {
            const std::string name = disasm::demangle(function.name);
            if (function.calls.covered() && matches_test_pattern(patterns, name) && !tests.contains(bare_name(name)))
                absent.insert(bare_name(name));
        }
    }
    if (absent.empty()) return;
    coverage.warnings.push_back(fmt::format(
        "{}{} ran and made no test, being inlined or called by another test; build tests with -fno-inline",
        *absent.begin(), absent.size() > 1 ? " and " + counted(absent.size() - 1, "other matching function") : ""));
}

}  // namespace

void add_tests(Coverage& coverage, const decode::Profile& profile, const std::vector<std::string>& patterns) {
    std::map<std::string_view, std::vector<std::pair<uint32_t, const decode::TestReach*>>> parts_by_name;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        const auto covered = std::ranges::find(coverage.binaries, binary.image, &CoveredBinary::image);
        if (covered == coverage.binaries.end()) continue;
        for (const decode::TestReach& test : binary.tests)
            parts_by_name[test.name].emplace_back(covered - coverage.binaries.begin(), &test);
    }
    const LineFinder finder(coverage);
    std::vector<TestCoverage>& tests = coverage.tests.emplace();
    for (const auto& [name, parts] : parts_by_name) {
        const uint32_t test = tests.size();
        tests.push_back({std::string(name)});
        for (const auto& [binary, reach] : parts) {
            for (const LineIndex& index : finder.lines_run(binary, as_counts(*reach))) {
                std::vector<uint32_t>& reached_by = coverage.files[index.file].lines[index.line].tests;
                if (reached_by.empty() || reached_by.back() != test) reached_by.push_back(test);
            }
        }
    }
    count_test_lines(coverage);
    if (!patterns.empty()) warn_of_inlined_tests(coverage, patterns);
}

void keep_tests_with_lines(Coverage& coverage) {
    count_test_lines(coverage);
    std::vector<TestCoverage> kept;
    std::vector<uint32_t> new_indices;
    for (TestCoverage& test : *coverage.tests) {
        new_indices.push_back(kept.size());
        if (test.lines != 0) kept.push_back(std::move(test));
    }
    coverage.tests = std::move(kept);
    for (FileCoverage& file : coverage.files) {
        for (LineCoverage& line : file.lines) {
            for (uint32_t& test : line.tests) test = new_indices[test];
        }
    }
}

std::vector<std::vector<LinesInFile>> unique_lines_by_test(const Coverage& coverage) {
    std::vector<std::vector<LinesInFile>> by_test(coverage.tests->size());
    for (const FileCoverage& file : coverage.files) {
        for (size_t i = 0; i < file.lines.size(); ++i) {
            const LineCoverage& line = file.lines[i];
            if (line.tests.size() != 1) continue;
            std::vector<LinesInFile>& files = by_test[line.tests.front()];
            if (files.empty() || files.back().file != &file) files.push_back({&file});
            files.back().numbers.push_back(line.number);
            if (i == 0 || file.lines[i - 1].tests != line.tests)
                files.back().runs.push_back({line.number, line.number});
            files.back().runs.back().last = line.number;
        }
    }
    return by_test;
}

}  // namespace cstrace::analysis
