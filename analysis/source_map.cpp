#include "analysis/source_map.h"

#include "base/error.h"

namespace cstrace::analysis {

std::string tidy_path(const std::filesystem::path& path) {
    std::string tidy = path.lexically_normal().string();
    if (tidy.size() > 1 && tidy.back() == '/') tidy.pop_back();
    return tidy;
}

SourceMap::SourceMap(const std::vector<std::string>& options) {
    for (const std::string& map : options) {
        const size_t equals = map.find('=');
        if (equals == 0 || equals == std::string::npos) fail("--source-map {} is not of the form OLD=NEW", map);
        const std::string replacement = map.substr(equals + 1);
        entries_.emplace_back(tidy_path(map.substr(0, equals)),
                              std::filesystem::absolute(replacement.empty() ? "." : replacement));
    }
}

std::optional<std::string> SourceMap::apply(std::string_view compiled_path) const {
    for (const auto& [old, replacement] : entries_) {
        const std::string prefix = old == "." ? "" : old == "/" ? old : old + '/';
        if (old == "." ? !compiled_path.starts_with('/') : compiled_path.starts_with(prefix)) {
            return tidy_path(std::filesystem::path(replacement) / compiled_path.substr(prefix.size()));
        }
        if (compiled_path == old) return tidy_path(replacement);
    }
    return std::nullopt;
}

}  // namespace cstrace::analysis
