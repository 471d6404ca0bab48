#include "report/text/source_quoter.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::report {

std::string SourceQuoter::quote(const disasm::SourceLine& line, const disasm::Image& image) {
    auto entry = files_.find(line.file);
    if (entry == files_.end()) entry = files_.emplace(line.file, read(std::string(line.file), image)).first;
    File& file = entry->second;
    if (!file.path.empty() && line.line > file.lines.size() && !std::exchange(file.warned, true)) {
        search_.on_warning(
            fmt::format("{} has changed since it was compiled: it has no line {}", printable(file.path), line.line));
    }
    const std::string place = fmt::format("{}:{}", printable(file_name(line.file)), line.line);
    const bool has_text = line.line >= 1 && line.line <= file.lines.size();
    return has_text ? place + "  " + printable(trim(file.lines[line.line - 1])) : place;
}

SourceQuoter::File SourceQuoter::read(const std::string& compiled_path, const disasm::Image& image) const {
    std::vector<std::string> paths;
    if (const auto mapped = search_.map.apply(compiled_path)) paths.push_back(*mapped);
    for (const std::string& root : search_.roots) paths.push_back(fmt::format("{}/{}", root, compiled_path));
    paths.push_back(compiled_path);
    for (const std::string& path : paths) {
        std::optional<std::string> text = read_file(path);
        if (!text) continue;
        std::ranges::replace(*text, '\t', ' ');
        std::error_code no_binary;
        const auto built = std::filesystem::last_write_time(image.file(), no_binary);
        const bool is_newer = !no_binary && std::filesystem::last_write_time(path, no_binary) > built;
        if (is_newer) {
            search_.on_warning(
                fmt::format("{} is newer than the binary; if it has been edited since, the wrong lines are shown",
                            printable(path)));
        }
        return {path, source_lines(*text), is_newer};
    }
    return {};
}

}  // namespace cstrace::report
