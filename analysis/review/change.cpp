#include "analysis/review/change.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "analysis/coverage/sources.h"
#include "analysis/review/changed_text.h"
#include "analysis/review/diff_paths.h"
#include "analysis/review/test_lines.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

enum class FileKind : uint8_t { other, source, header };

FileKind kind_by_extension(const std::string& path) {
    constexpr std::array sources{".c", ".cc", ".cpp", ".cxx", ".c++", ".cppm", ".m",   ".mm",
                                 ".s", ".rs", ".go",  ".zig", ".adb", ".f",    ".f90", ".swift"};
    constexpr std::array headers{".h", ".hh", ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc"};
    const std::string extension = lower_case(std::filesystem::path(path).extension().string());
    if (std::ranges::count(sources, extension) != 0) return FileKind::source;
    return std::ranges::count(headers, extension) != 0 ? FileKind::header : FileKind::other;
}

std::string real_path(const std::filesystem::path& path) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
    return error ? path : real;
}

bool has_code_in(const FileCoverage& file, const LineRun& run) {
    const auto has_one = [&run](const auto& sorted, auto number_of) {
        const auto found = std::ranges::lower_bound(sorted, run.first, {}, number_of);
        return found != sorted.end() && std::invoke(number_of, *found) <= run.last;
    };
    return has_one(file.lines, &LineCoverage::number) || has_one(file.cleanup_lines, &LineCoverage::number) ||
           has_one(file.excluded_lines, std::identity());
}

// A file whose every line is excluded is not in the report, although it has code.
bool has_marker(const std::string& path) { return read_file(path).value_or("").find("_EXCL_") != std::string::npos; }

// Sorts the files of a diff by what became of them.
class ChangeBuilder {
public:
    ChangeBuilder(const Coverage& coverage, const CoverageOptions& options)
        : root_(coverage.root), root_is_stated_(!options.root.empty()), sources_(without_maps(options)) {
        for (const std::string& name : coverage.compiled_sources) {
            compiled_.insert(root_ / name);
            compiled_.insert(real_path(root_ / name));
        }
        for (const FileCoverage& file : coverage.files) reported_.emplace(real_path(file.path), &file);
    }

    Change build(const std::vector<DiffFile>& diff) {
        const std::vector<std::string> paths = locate_diff_files(diff, root_, compiled_);
        for (size_t i = 0; i < diff.size(); ++i) add(diff[i], real_path(paths[i]));
        return std::move(change_);
    }

private:
    // The paths of a diff are already those of this machine.
    static CoverageOptions without_maps(CoverageOptions options) {
        options.source_maps.clear();
        return options;
    }

    void add(const DiffFile& changed, const std::string& path) {
        const std::string relative = std::filesystem::path(path).lexically_relative(root_);
        const bool is_below_root = !relative.starts_with("../");
        const std::string name = is_below_root ? relative : path;
        const FileKind kind = kind_by_extension(path);
        const auto [first, end] = reported_.equal_range(path);
        std::vector<const FileCoverage*> files;  // several, if it was also compiled through a symbolic link
        std::transform(first, end, std::back_inserter(files), [](const auto& entry) { return entry.second; });
        for (const FileCoverage* file : files) add_lines(changed, *file);
        if (kind == FileKind::other || !may_add_code(changed)) return;

        std::vector<std::string>& unbuilt =
            kind == FileKind::source ? change_.unbuilt_sources : change_.unbuilt_headers;
        if (files.empty() && ((root_is_stated_ && !is_below_root) || sources_.find(path) == nullptr)) {
            change_.left_out.push_back(name);
        } else if (files.empty() && !compiled_.contains(path)) {
            unbuilt.push_back(name);
        } else if (!files.empty() || !has_marker(path)) {
            // The compiler or the linker drops a function that nothing calls, and that is one that no test calls.
            for (const LineRun& function : added_functions(changed)) {
                if (std::ranges::none_of(files,
                                         [&](const FileCoverage* file) { return has_code_in(*file, function); })) {
                    unbuilt.push_back(fmt::format("{}:{}", name, function.first));
                }
            }
        }
    }

    void add_lines(const DiffFile& changed, const FileCoverage& file) {
        std::vector<uint32_t>& known = change_.lines[file.name];
        std::set<uint32_t> lines(known.begin(), known.end());
        LineRun condition;
        for (const auto& [number, text] : changed.added) {
            lines.insert(number);
            if (number <= condition.last) continue;
            condition = condition_around(file.text, number);
            auto line = std::ranges::lower_bound(file.lines, condition.first, {}, &LineCoverage::number);
            for (; line != file.lines.end() && line->number <= condition.last; ++line) {
                if (line->hits.covered() && !line->decisions.empty()) lines.insert(line->number);
            }
        }
        known.assign(lines.begin(), lines.end());
        const uint32_t differing = file.text.empty() ? 0 : first_line_that_differs(changed, file.text);
        if (differing != 0) change_.stale.push_back(fmt::format("{}:{}", file.name, differing));
    }

    std::filesystem::path root_;
    bool root_is_stated_;
    CoverageSources sources_;
    std::set<std::string> compiled_;
    std::multimap<std::string, const FileCoverage*> reported_;  // by real path
    Change change_;
};

FileCoverage changed_part(FileCoverage file, const std::vector<uint32_t>& changed) {
    const auto is_unchanged = [&changed](uint32_t number) { return !std::ranges::binary_search(changed, number); };
    std::erase_if(file.lines, [&](const LineCoverage& line) { return is_unchanged(line.number); });
    std::erase_if(file.cleanup_lines, [&](const LineCoverage& line) { return is_unchanged(line.number); });
    std::erase_if(file.functions, [&](const FunctionCoverage& function) { return is_unchanged(function.line); });
    std::erase_if(file.excluded_lines, is_unchanged);
    return file;
}

}  // namespace

void restrict_to_change(Coverage& coverage, const std::vector<DiffFile>& diff, const CoverageOptions& options) {
    if (coverage.files.empty()) {
        fail("--diff needs debug information, and {} has none; build it with -g, or put its debug file under --symfs",
             coverage.binaries.front().path);
    }
    Change change = ChangeBuilder(coverage, options).build(diff);
    std::vector<FileCoverage> files = std::exchange(coverage.files, {});
    const auto whole = std::make_shared<Coverage>(coverage);
    whole->files = std::move(files);
    for (const FileCoverage& file : whole->files) {
        const auto changed = change.lines.find(file.name);
        if (changed == change.lines.end()) continue;
        if (FileCoverage part = changed_part(file, changed->second); !part.lines.empty())
            coverage.files.push_back(std::move(part));
    }
    for (CoveredBinary& binary : coverage.binaries) binary.functions.clear();
    coverage.uncounted.clear();  // those that the diff changes are among its unbuilt sources
    add_up(coverage);
    if (coverage.tests) keep_tests_with_lines(coverage);
    change.whole = whole;
    coverage.change = std::move(change);
}

std::vector<ChangeProblem> change_problems(const Change& change) {
    std::vector<ChangeProblem> problems;
    problems.reserve(change.unbuilt_sources.size() + change.stale.size());
    for (const std::string& name : change.unbuilt_sources) {
        problems.push_back(
            {ChangeProblem::Kind::unbuilt,
             fmt::format("{} is changed, and is in no binary of this report", printable(name)),
             "build it with -g and test it, add its binary with --object, or leave it out with --exclude"});
    }
    for (const std::string& place : change.stale) {
        problems.push_back(
            {ChangeProblem::Kind::stale,
             fmt::format("{} does not read as the diff says, so the diff may be of another version", printable(place)),
             "make the diff against the sources that were built"});
    }
    return problems;
}

}  // namespace cstrace::analysis
