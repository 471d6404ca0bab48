#include "analysis/review/change.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <utility>

#include "analysis/coverage/sources.h"
#include "analysis/review/diff_paths.h"
#include "analysis/review/test_lines.h"
#include "base/error.h"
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

// With no binary to ask, every line is taken for code unless it is plainly empty or a comment.
bool may_add_code(const DiffFile& file) {
    return std::ranges::any_of(file.added, [](const auto& added) {
        std::string_view line = trim(added.second);
        const bool continues_comment =
            line == "*" || ((line.starts_with("* ") || line.starts_with("*/")) && !line.ends_with(';'));
        if (line.starts_with("/*") || continues_comment) {
            const size_t end = line.find("*/");
            line = end == std::string_view::npos ? "" : trim(line.substr(end + 2));
        }
        return !line.empty() && !line.starts_with("//");
    });
}

// Sorts the files of a diff by what became of them.
class ChangeBuilder {
public:
    ChangeBuilder(const Coverage& coverage, const CoverageOptions& options)
        : root_(coverage.root), root_is_stated_(!options.root.empty()), sources_(without_maps(options)) {
        for (const std::string& name : coverage.compiled_sources) compiled_.insert(root_ / name);
        for (const FileCoverage& file : coverage.files) {
            compiled_.insert(file.path);
            reported_[file.path] = &file;
        }
    }

    Change build(const std::vector<DiffFile>& diff) {
        const std::vector<std::string> paths = locate_diff_files(diff, root_, compiled_);
        for (size_t i = 0; i < diff.size(); ++i) {
            std::error_code ignored;
            add(diff[i], compiled_.contains(paths[i]) ? paths[i]
                                                      : std::filesystem::weakly_canonical(paths[i], ignored).string());
        }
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
        if (const auto file = reported_.find(path); file != reported_.end()) {
            std::vector<uint32_t>& lines = change_.lines[file->second->name];
            for (const auto& [number, text] : changed.added)
                lines.insert(std::ranges::lower_bound(lines, number), number);
            const uint32_t differing =
                file->second->text.empty() ? 0 : first_line_that_differs(changed, file->second->text);
            if (differing != 0) change_.stale.push_back(fmt::format("{}:{}", name, differing));
        } else if (kind == FileKind::other || !may_add_code(changed)) {
            return;
        } else if ((root_is_stated_ && !is_below_root) || sources_.find(path) == nullptr) {
            change_.left_out.push_back(name);
        } else if (!compiled_.contains(path)) {
            (kind == FileKind::source ? change_.unbuilt_sources : change_.unbuilt_headers).push_back(name);
        }
    }

    std::filesystem::path root_;
    bool root_is_stated_;
    CoverageSources sources_;
    std::set<std::string> compiled_;
    std::map<std::string, const FileCoverage*> reported_;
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
