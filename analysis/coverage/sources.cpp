#include "analysis/coverage/sources.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/coverage/merge.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

// Without "./", "../" where that can go, or a slash at the end.
// Those of the compiler, and of a sysroot wherever it lies.
bool is_system_source(std::string_view path) {
    constexpr std::array parts{"/usr/include/",   "/usr/local/include/", "/include/c++/", "/lib/gcc/",
                               "/lib/gcc-cross/", "/lib/clang/",         "/libgcc/",      "/rustc/",
                               "/rust/deps/",     "/.cargo/registry/"};
    if (path.starts_with("/usr/") && !path.starts_with("/usr/src/") && !path.starts_with("/usr/local/src/")) {
        if (path.find("/include/") != std::string_view::npos) return true;
    }
    return std::ranges::any_of(parts, [&](const char* part) { return path.find(part) != std::string_view::npos; });
}

// As in .gitignore, a pattern with no slash matches at any depth, and a folder matches all below it.
bool glob_matches(const std::string& glob, const std::string& path, const std::string& name) {
    const auto matches = [&](const char* text) { return ::fnmatch(glob.c_str(), text, FNM_LEADING_DIR) == 0; };
    if (glob == ".") return !name.starts_with('/');
    if (glob.starts_with('/') || glob.starts_with("*/")) return matches(path.c_str());
    if (matches(name.c_str())) return true;
    if (glob.find('/') != std::string::npos) return false;
    for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
        if (matches(name.c_str() + slash + 1)) return true;
    }
    return false;
}

enum class Exclusion : uint8_t { none, branches, everything };

// Indexed by line number. gcovr's spelling of the markers works too.
std::vector<Exclusion> read_exclusions(const FileCoverage& file, const CoverageOptions& options,
                                       std::vector<std::string>& warnings) {
    std::vector<Exclusion> exclusions(file.text.size() + 1);
    size_t lines_from = 0;
    size_t branches_from = 0;
    for (size_t number = 1; number <= file.text.size(); ++number) {
        const std::string& text = file.text[number - 1];
        const bool marked = text.find("_EXCL_") != std::string::npos;
        const auto has = [&](const char* marker) {
            return marked && (text.find(fmt::format("LCOV_EXCL_{}", marker)) != std::string::npos ||
                              text.find(fmt::format("GCOVR_EXCL_{}", marker)) != std::string::npos);
        };
        const auto has_any = [&](const std::vector<std::string>& markers) {
            return std::ranges::any_of(
                markers, [&](const std::string& marker) { return text.find(marker) != std::string::npos; });
        };
        if (has("START")) lines_from = number;
        if (has("BR_START")) branches_from = number;
        if (has("STOP")) lines_from = 0;
        if (has("BR_STOP")) branches_from = 0;
        if (branches_from != 0 || has("BR_LINE") || has_any(options.branch_markers))
            exclusions[number] = Exclusion::branches;
        if (lines_from != 0 || has("LINE") || has_any(options.line_markers)) exclusions[number] = Exclusion::everything;
    }
    if (const size_t open = lines_from != 0 ? lines_from : branches_from; open != 0) {
        warnings.push_back(
            fmt::format("{}:{}: this marker has no STOP, so it excludes the rest of the file", file.name, open));
    }
    return exclusions;
}

bool is_compiled_source(const std::filesystem::path& path) {
    constexpr std::array extensions{".c", ".cc", ".cpp", ".cxx", ".c++"};
    return std::ranges::count(extensions, lower_case(path.extension().string())) != 0;
}

// "a.c", "a.c, b.c, c.c and 2 other source files"
std::string some_sources(std::vector<std::string> names) {
    constexpr size_t most_named = 3;
    const size_t more = names.size() - std::min(names.size(), most_named);
    names.resize(names.size() - more);
    return join(names, ", ") + (more != 0 ? " and " + counted(more, "other source file") : "");
}

void fill_file(SourceTally& tally, const std::vector<Exclusion>& exclusions, const Coverage& coverage,
               FileCoverage& file) {
    const auto exclusion_of = [&](uint32_t line) {
        return line < exclusions.size() ? exclusions[line] : Exclusion::none;
    };
    file.lines.reserve(tally.lines.size());
    for (auto& [number, one] : tally.lines) {
        if (exclusion_of(number) == Exclusion::everything) {
            file.excluded_lines.push_back(number);
            continue;
        }
        if (exclusion_of(number) == Exclusion::none && !one.decisions.empty())
            merge_decisions(std::move(one.decisions), coverage.binaries, coverage.view, one.line);
        if (!one.has_normal_code) one.line.hits = one.cleanup_hits;
        (one.has_normal_code ? file.lines : file.cleanup_lines).push_back(std::move(one.line));
    }
    std::set<std::string> names;
    for (const auto& [key, function] : tally.functions) {
        if (exclusion_of(key.first) == Exclusion::everything) continue;
        std::string name(function.symbol.empty() ? key.second : function.symbol);
        while (!names.insert(name).second) name += fmt::format("@{}", key.first);
        file.functions.push_back({name, key.first, function.calls});
    }
}

}  // namespace

CoverageSources::CoverageSources(const CoverageOptions& options)
    : options_(options), has_stated_extent_(!options.root.empty() || !options.include.empty()) {
    std::error_code error;
    root_ = std::filesystem::canonical(options.root.empty() ? "." : options.root, error);
    if (error || !std::filesystem::is_directory(root_)) fail("--root {} is not a folder", options.root);
    if (std::ranges::count(options.line_markers, "") + std::ranges::count(options.branch_markers, "") != 0)
        fail("an empty marker would exclude every line");
    source_map_ = SourceMap(options.source_maps);
    const auto pattern = [&](const std::string& typed) {
        return Pattern{typed, tidy_path(typed.starts_with("..") ? root_ / typed : std::filesystem::path(typed))};
    };
    for (const std::string& typed : options.include) include_.push_back(pattern(typed));
    for (const std::string& typed : options.exclude) exclude_.push_back(pattern(typed));
}

std::filesystem::path CoverageSources::locate(std::string_view compiled_path) const {
    return source_map_.apply(compiled_path).value_or(tidy_path(root_ / compiled_path));
}

bool CoverageSources::is_chosen(const std::string& path, const std::string& name) {
    const auto any_matches = [&](std::vector<Pattern>& patterns) {
        bool any = false;
        for (Pattern& pattern : patterns) {
            if (glob_matches(pattern.glob, path, name)) any = pattern.used = true;
        }
        return any;
    };
    const bool included = any_matches(include_) || include_.empty();
    return !any_matches(exclude_) && included;
}

SourceTally* CoverageSources::admit(std::string_view compiled_path) {
    // Not "<built-in>", nor "<artificial>" from link-time optimisation.
    if (compiled_path.empty() || (file_name(compiled_path).starts_with('<') && compiled_path.ends_with('>')))
        return nullptr;
    if (include_.empty() && is_system_source(compiled_path)) return nullptr;

    std::string path = locate(compiled_path);
    const std::string prefix = root_ == "/" ? "/" : root_.string() + '/';
    if (!path.starts_with(prefix)) {
        // Compilers record the directory as the shell spelt it, symbolic links and all.
        std::error_code error;
        const std::string real = std::filesystem::weakly_canonical(path, error);
        if (real.starts_with(prefix)) path = real;
    }
    std::string name = path.substr(path.starts_with(prefix) ? prefix.size() : 0);
    if (!is_chosen(path, name)) {
        constexpr size_t examples = 3;
        if (rejected_.size() < examples && !is_system_source(path)) rejected_.push_back(name);
        return nullptr;
    }
    SourceTally& tally = tallies_[path];
    tally.path = path;
    tally.name = std::move(name);
    return &tally;
}

SourceTally* CoverageSources::find(std::string_view compiled_path) {
    const auto known = by_compiled_path_.find(compiled_path);
    if (known != by_compiled_path_.end()) return known->second;
    return by_compiled_path_.emplace(compiled_path, admit(compiled_path)).first->second;
}

// The symbol table names a source that was compiled without -g. Its folder is not known, so it is looked for beside the
// others.
void CoverageSources::find_sources_without_lines(Coverage& coverage) {
    for (const auto& [path, tally] : by_compiled_path_) linked_.erase(std::string(file_name(path)));
    std::erase_if(linked_, [](const std::string& name) { return !is_compiled_source(name); });
    if (linked_.empty()) return;
    std::set<std::filesystem::path> folders;
    for (const FileCoverage& file : coverage.files) {
        if (!file.name.starts_with('/')) folders.insert(std::filesystem::path(file.path).parent_path());
    }
    std::vector<std::string> names;
    for (const std::filesystem::path& folder : folders) {
        for (const std::string& name : linked_) {
            std::error_code ignored;
            const SourceTally* tally =
                std::filesystem::exists(folder / name, ignored) ? find((folder / name).string()) : nullptr;
            if (tally != nullptr) names.push_back(tally->name);
        }
    }
    if (names.empty()) return;
    coverage.uncounted.insert(coverage.uncounted.end(), names.begin(), names.end());
    coverage.warnings.push_back(
        fmt::format("the totals leave out what was compiled without -g: {}", some_sources(names)));
}

void CoverageSources::find_sources_in_no_binary(Coverage& coverage) {
    namespace fs = std::filesystem;
    constexpr size_t most_entries = 200'000;  // the root may be a home folder, or /
    std::vector<std::string> names;
    std::error_code error;
    fs::recursive_directory_iterator entry(root_, fs::directory_options::skip_permission_denied, error);
    for (size_t seen = 0; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
        if (++seen > most_entries) {
            coverage.warnings.push_back(fmt::format(
                "{} has more than {} files, so not all were checked for being in no binary; give a narrower --root",
                root(), with_commas(most_entries)));
            break;
        }
        const std::string path = entry->path();
        const bool is_passed_over = file_name(path).starts_with('.') || file_name(path) == "CMakeFiles";
        if (is_passed_over) entry.disable_recursion_pending();
        if (is_passed_over || !is_compiled_source(path) || tallies_.contains(path)) continue;
        std::string name = entry->path().lexically_relative(root_);
        if (is_chosen(path, name)) names.push_back(std::move(name));
    }
    if (names.empty()) return;
    std::ranges::sort(names);
    // A folder may well hold sources for other platforms. A file that was asked for by name is meant to count.
    for (const std::string& name : names) {
        const auto names_it = [&](const Pattern& one) {
            return one.glob == name || one.glob == file_name(name) || one.glob == root_ / name;
        };
        if (std::ranges::any_of(include_, names_it)) coverage.uncounted.push_back(name);
    }
    coverage.warnings.push_back(fmt::format(
        "the totals leave out what is in no binary: {}; add its program or library with --object, or --exclude it",
        some_sources(names)));
}

void CoverageSources::finish(Coverage& coverage) {
    std::vector<std::string>& warnings = coverage.warnings;
    std::vector<std::string> missing;
    for (auto& [path, tally] : tallies_) {
        coverage.compiled_sources.push_back(tally.name);
        if (tally.lines.empty()) continue;
        FileCoverage file{path, tally.name};
        if (!tally.text()) {
            missing.push_back(path);
        } else if (tally.lines.rbegin()->first > tally.text()->size()) {
            warnings.push_back(fmt::format("{} has changed since it was compiled: it has no line {}", file.name,
                                           tally.lines.rbegin()->first));
        }
        review_lines(tally);
        if (tally.text()) file.text = std::move(*tally.text());
        fill_file(tally, read_exclusions(file, options_, warnings), coverage, file);
        if (!file.lines.empty()) coverage.files.push_back(std::move(file));
        tally = {};
    }
    std::ranges::sort(coverage.files, {}, &FileCoverage::name);
    std::ranges::sort(coverage.compiled_sources);
    find_sources_without_lines(coverage);
    if (has_stated_extent_ && !coverage.files.empty()) find_sources_in_no_binary(coverage);

    if (!missing.empty()) {
        warnings.push_back(fmt::format(
            "cannot read {}{}, so exclusion markers there have no effect, and optimised lines are less sure; say where "
            "the "
            "sources are with --source-map OLD=NEW",
            missing.front(), missing.size() > 1 ? " and " + counted(missing.size() - 1, "other source file") : ""));
    }
    for (const std::vector<Pattern>* patterns : {&include_, &exclude_}) {
        for (const Pattern& pattern : *patterns) {
            if (pattern.used) continue;
            warnings.push_back(fmt::format("--{} {} matches no source file",
                                           patterns == &include_ ? "include" : "exclude", pattern.typed));
        }
    }
}

}  // namespace cstrace::analysis
