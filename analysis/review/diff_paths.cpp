#include "analysis/review/diff_paths.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/files.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_prefix = 4;  // as in `diff -ru /tmp/old /home/me/new`

// As `patch -pN` run in a folder.
struct DiffPlacement {
    fs::path folder;
    size_t stripped = 0;

    auto operator<=>(const DiffPlacement&) const = default;
};

std::optional<std::string> without_folders(std::string_view name, size_t count) {
    for (; count > 0; --count) {
        if (name.find('/') == std::string_view::npos) return std::nullopt;
        name.remove_prefix(name.find('/') + 1);
    }
    return std::string(name);
}

std::string path_under(const DiffPlacement& placement, const DiffFile& file) {
    return (placement.folder / without_folders(file.name, placement.stripped).value_or(file.name)).lexically_normal();
}

// For sources that were built outside their tree, the folders from which a name in the diff leads to one.
std::set<DiffPlacement> placements_by_sources(const std::vector<DiffFile>& files,
                                              const std::set<std::string>& compiled) {
    constexpr size_t enough = 16;
    std::multimap<std::string_view, std::string_view> by_file_name;
    for (const std::string& path : compiled) by_file_name.emplace(file_name(path), path);
    std::set<DiffPlacement> placements;
    for (const DiffFile& file : files) {
        const std::string ending = '/' + without_folders(file.name, file.prefix_parts).value_or(file.name);
        for (auto [each, end] = by_file_name.equal_range(file_name(ending)); each != end && placements.size() < enough;
             ++each) {
            const std::string_view path = each->second;
            if (path.ends_with(ending))
                placements.insert({path.substr(0, path.size() - ending.size() + 1), file.prefix_parts});
        }
    }
    return placements;
}

// The likeliest come first.
std::vector<DiffPlacement> possible_placements(const std::vector<DiffFile>& files, const fs::path& root,
                                               const std::set<std::string>& compiled) {
    const size_t likeliest = std::ranges::max(files, {}, &DiffFile::prefix_parts).prefix_parts;
    std::vector<DiffPlacement> placements;
    for (fs::path folder = root;; folder = folder.parent_path()) {
        placements.push_back({folder, likeliest});
        for (size_t stripped = 0; stripped <= longest_prefix; ++stripped) {
            if (stripped != likeliest) placements.push_back({folder, stripped});
        }
        if (folder == folder.root_path()) break;
    }
    for (const DiffPlacement& placement : placements_by_sources(files, compiled)) placements.push_back(placement);
    return placements;
}

// A file with the right text outweighs any number that only have the right name.
std::pair<size_t, size_t> agreeing_and_existing(const DiffPlacement& placement, const std::vector<DiffFile>& files,
                                                const std::set<std::string>& compiled) {
    size_t agreeing = 0, existing = 0;
    for (const DiffFile& file : files) {
        const std::string path = path_under(placement, file);
        const std::optional<std::string> text = read_file(path);
        if (text && first_line_that_differs(file, lines_of(*text)) == 0) ++agreeing;
        // A name that has lost more than its prefix, such as main.c from b/tools/main.c, proves nothing.
        if ((text || compiled.contains(path)) && placement.stripped <= file.prefix_parts) ++existing;
    }
    return {agreeing, existing};
}

}  // namespace

std::vector<std::string> locate_diff_files(const std::vector<DiffFile>& files, const fs::path& root,
                                           const std::set<std::string>& compiled) {
    if (files.empty()) return {};
    const std::vector<DiffPlacement> placements = possible_placements(files, root, compiled);
    const DiffPlacement* best = &placements.front();
    std::pair<size_t, size_t> best_score;
    for (const DiffPlacement& placement : placements) {
        if (const auto score = agreeing_and_existing(placement, files, compiled); score > best_score) {
            best = &placement;
            best_score = score;
        }
        if (best_score.first == files.size()) break;
    }
    std::vector<std::string> paths;
    paths.reserve(files.size());
    for (const DiffFile& file : files) paths.push_back(path_under(*best, file));
    return paths;
}

uint32_t first_line_that_differs(const DiffFile& file, const std::vector<std::string>& text) {
    for (const auto& [number, added] : file.added) {
        if (number > text.size() ||
            trim(without_byte_order_mark(text[number - 1])) != trim(without_byte_order_mark(added)))
            return number;
    }
    return 0;
}

}  // namespace cstrace::analysis
