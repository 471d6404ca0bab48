#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

#include "base/error.h"
#include "base/program_hooks.h"

namespace cstrace {

void note_input(const Descriptor& file) {
    if (program_hooks.note_input != nullptr) program_hooks.note_input(file);
}

bool is_input(const std::string& path) { return program_hooks.is_input != nullptr && program_hooks.is_input(path); }

Descriptor open_regular_file(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) fail_errno("cannot open {}", path);
    if (!S_ISREG(status.st_mode)) fail("cannot open {}: it is not a regular file", path);
    Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file) fail_errno("cannot open {}", path);
    note_input(file);
    return file;
}

std::optional<std::string> read_file(const std::string& path) {
    Descriptor file;
    try {
        file = open_regular_file(path);
    } catch (const Error&) {
        return std::nullopt;
    }
    std::string text;
    std::array<char, 16384> chunk;
    for (;;) {
        const ssize_t size = ::read(file.get(), chunk.data(), chunk.size());
        if (size == 0) return text;
        if (size < 0 && errno != EINTR) return std::nullopt;
        if (size > 0) text.append(chunk.data(), size);
    }
}

std::string version_of_file(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return "";
    return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                       status.st_ctim.tv_nsec);
}

void write_all(int fd, Bytes bytes, std::string_view path) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(fd, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR) fail_errno("cannot write {}", path);
        if (written > 0) bytes = bytes.subspan(written);
    }
}

MappedFile::MappedFile(const Descriptor& file, const std::string& path) {
    struct stat status {};
    if (::fstat(file.get(), &status) != 0) fail_errno("cannot read {}", path);
    if (status.st_size == 0) return;
    const void* start = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start == MAP_FAILED) fail_errno("cannot map {}", path);
    bytes_ = Bytes(static_cast<const uint8_t*>(start), status.st_size);
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) ::munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(Bytes part) const {
    const auto base = reinterpret_cast<uintptr_t>(bytes_.data());
    const auto start = reinterpret_cast<uintptr_t>(part.data());
    if (part.empty() || start < base || start + part.size() > base + bytes_.size()) return;
    const uintptr_t first_page = start & ~static_cast<uintptr_t>(::getpagesize() - 1);
    ::madvise(reinterpret_cast<void*>(first_page), start + part.size() - first_page, MADV_DONTNEED);
}

}  // namespace cstrace
