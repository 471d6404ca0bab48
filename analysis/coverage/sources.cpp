#include "analysis/coverage/sources.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

// Without "./", "../" where that can go, or a slash at the end.
std::string tidy_path(const std::filesystem::path& path) {
    std::string tidy = path.lexically_normal().string();
    if (tidy.size() > 1 && tidy.back() == '/') tidy.pop_back();
    return tidy;
}

// Those of the compiler, and of a sysroot wherever it lies.
bool is_system_source(std::string_view path) {
    constexpr std::array parts{"/usr/include/",   "/usr/local/include/", "/include/c++/", "/lib/gcc/",
                               "/lib/gcc-cross/", "/lib/clang/",         "/libgcc/",      "/rustc/"};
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
std::vector<Exclusion> read_exclusions(const FileCoverage& file, std::vector<std::string>& warnings) {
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
        if (has("START")) lines_from = number;
        if (has("BR_START")) branches_from = number;
        if (has("STOP")) lines_from = 0;
        if (has("BR_STOP")) branches_from = 0;
        if (branches_from != 0 || has("BR_LINE")) exclusions[number] = Exclusion::branches;
        if (lines_from != 0 || has("LINE")) exclusions[number] = Exclusion::everything;
    }
    if (const size_t open = lines_from != 0 ? lines_from : branches_from; open != 0) {
        warnings.push_back(
            fmt::format("{}:{}: this marker has no STOP, so it excludes the rest of the file", file.name, open));
    }
    return exclusions;
}

void fill_file(SourceTally& tally, const std::vector<Exclusion>& exclusions, FileCoverage& file) {
    const auto exclusion_of = [&](uint32_t line) {
        return line < exclusions.size() ? exclusions[line] : Exclusion::none;
    };
    file.lines.reserve(tally.lines.size());
    for (auto& [number, line] : tally.lines) {
        if (exclusion_of(number) == Exclusion::everything) {
            file.excluded_lines.push_back(number);
            continue;
        }
        if (exclusion_of(number) == Exclusion::branches) line.branches.clear();
        line.number = number;
        file.lines.push_back(std::move(line));
    }
    std::set<std::string> names;
    for (const auto& [key, function] : tally.functions) {
        if (exclusion_of(key.first) == Exclusion::everything) continue;
        std::string name(function.symbol.empty() ? key.second : function.symbol);
        while (!names.insert(name).second) name += fmt::format("@{}", key.first);
        file.functions.push_back({name, key.first, function.calls != 0 ? function.calls : function.evidence});
    }
}

}  // namespace

CoverageSources::CoverageSources(const CoverageOptions& options) {
    std::error_code error;
    root_ = std::filesystem::canonical(options.root.empty() ? "." : options.root, error);
    if (error || !std::filesystem::is_directory(root_)) fail("--root {} is not a folder", options.root);
    for (const std::string& map : options.source_maps) {
        const size_t equals = map.find('=');
        if (equals == 0 || equals == std::string::npos) fail("--source-map {} is not of the form OLD=NEW", map);
        const std::string replacement = map.substr(equals + 1);
        source_maps_.emplace_back(tidy_path(map.substr(0, equals)),
                                  std::filesystem::absolute(replacement.empty() ? "." : replacement));
    }
    const auto pattern = [&](const std::string& typed) {
        return Pattern{typed, tidy_path(typed.starts_with("..") ? root_ / typed : std::filesystem::path(typed))};
    };
    for (const std::string& typed : options.include) include_.push_back(pattern(typed));
    for (const std::string& typed : options.exclude) exclude_.push_back(pattern(typed));
}

std::filesystem::path CoverageSources::locate(std::string_view compiled_path) const {
    for (const auto& [old, replacement] : source_maps_) {
        const std::string prefix = old == "." ? "" : old == "/" ? old : old + '/';
        if (old == "." ? !compiled_path.starts_with('/') : compiled_path.starts_with(prefix)) {
            return tidy_path(std::filesystem::path(replacement) / compiled_path.substr(prefix.size()));
        }
        if (compiled_path == old) return tidy_path(replacement);
    }
    return tidy_path(root_ / compiled_path);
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
    const auto any_matches = [&](std::vector<Pattern>& patterns) {
        bool any = false;
        for (Pattern& pattern : patterns) {
            if (glob_matches(pattern.glob, path, name)) any = pattern.used = true;
        }
        return any;
    };
    const bool included = any_matches(include_) || include_.empty();
    if (any_matches(exclude_) || !included) {
        constexpr size_t examples = 3;
        if (rejected_.size() < examples && !is_system_source(path)) rejected_.push_back(name);
        return nullptr;
    }
    SourceTally& tally = tallies_[path];
    tally.name = std::move(name);
    return &tally;
}

SourceTally* CoverageSources::find(std::string_view compiled_path) {
    const auto known = by_compiled_path_.find(compiled_path);
    if (known != by_compiled_path_.end()) return known->second;
    return by_compiled_path_.emplace(compiled_path, admit(compiled_path)).first->second;
}

std::vector<FileCoverage> CoverageSources::finish(std::vector<std::string>& warnings) {
    std::vector<FileCoverage> files;
    std::vector<std::string> missing;
    for (auto& [path, tally] : tallies_) {
        if (tally.lines.empty()) continue;
        FileCoverage file{path, tally.name};
        if (const std::optional<std::string> text = read_file(path)) {
            file.text = lines_of(*text);
            if (tally.lines.rbegin()->first > file.text.size()) {
                warnings.push_back(fmt::format("{} has changed since it was compiled: it has no line {}", file.name,
                                               tally.lines.rbegin()->first));
            }
        } else {
            missing.push_back(path);
        }
        fill_file(tally, read_exclusions(file, warnings), file);
        if (!file.lines.empty()) files.push_back(std::move(file));
    }
    std::ranges::sort(files, {}, &FileCoverage::name);

    if (!missing.empty()) {
        warnings.push_back(fmt::format(
            "cannot read {}{}, so exclusion markers there have no effect; say where the "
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
    return files;
}

}  // namespace cstrace::analysis
