#include "topology/sysfs.h"

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/text.h"

namespace cstrace::topology {

std::vector<Path> entries_of(const Path& directory) {
    std::vector<Path> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
        entries.push_back(entry->path());
    }
    std::ranges::sort(entries, [](const Path& a, const Path& b) { return ::strverscmp(a.c_str(), b.c_str()) < 0; });
    return entries;
}

Path resolved(const Path& path) {
    std::error_code ignored;
    return std::filesystem::canonical(path, ignored);
}

bool is_present(const Path& path) {
    std::error_code ignored;
    return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string text_in(const Path& file) { return std::string(trim(read_file(file).value_or(""))); }

std::optional<uint64_t> number_in(const Path& file) { return parse_number(text_in(file)); }

}  // namespace cstrace::topology
