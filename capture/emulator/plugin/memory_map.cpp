#include "capture/emulator/plugin/memory_map.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cstrace::capture::qemu {
namespace {

// The rest of a line of /proc/self/maps, where a newline in a path is written as \012.
std::string path_in_line(const char* rest) {
    std::string path(rest, std::strcspn(rest, "\n"));
    for (size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;) path.replace(at, 4, "\n");
    return path;
}

}  // namespace

MemoryMap read_initial_mappings(uint64_t guest_base) {
    MemoryMap mappings;
    FILE* maps = std::fopen("/proc/thread-self/maps", "re");
    if (maps == nullptr) return mappings;
    char* line = nullptr;
    for (size_t capacity = 0; ::getline(&line, &capacity, maps) > 0;) {
        uint64_t start = 0, end = 0, file_offset = 0;
        int path_at = 0;
        std::sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %n", &start, &end, &file_offset, &path_at);
        if (start < guest_base || end <= start) continue;
        Backing backing{.path = path_in_line(line + path_at), .origin = start - guest_base - file_offset};
        if (!backing.path.starts_with('/')) {
            backing.kind = Backing::Kind::made_by_qemu;
        } else if (struct stat status{}; ::stat(backing.path.c_str(), &status) == 0) {
            backing.inode = status.st_ino;  // in an overlay file system, the inode in the line can be another
        }
        mappings.assign({start - guest_base, end - guest_base, std::move(backing)});
    }
    std::free(line);
    std::fclose(maps);
    return mappings;
}

Backing backing_of_descriptor(int descriptor, uint64_t origin) {
    struct stat status {};
    if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink == 0) return {};
    std::array<char, PATH_MAX> path{};
    const std::string link = "/proc/thread-self/fd/" + std::to_string(descriptor);
    if (::readlink(link.c_str(), path.data(), path.size() - 1) <= 0) return {};
    return {.path = path.data(), .inode = status.st_ino, .origin = origin};
}

}  // namespace cstrace::capture::qemu
