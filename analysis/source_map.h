// --source-map: where the sources that were compiled in one folder are now.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cstrace::analysis {

// Without any "." and "..", or a slash at the end.
std::string tidy_path(const std::filesystem::path& path);

class SourceMap {
public:
    SourceMap() = default;
    // Throws unless each is OLD=NEW. An OLD of "." stands for every relative path.
    explicit SourceMap(const std::vector<std::string>& options);

    // By the first entry that fits. Nothing if none does.
    std::optional<std::string> apply(std::string_view compiled_path) const;

private:
    std::vector<std::pair<std::string, std::string>> entries_;
};

}  // namespace cstrace::analysis
