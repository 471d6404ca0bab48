#include "base/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/files.h"

namespace cstrace {
namespace {

// Standard output or error, if that is the file: replacing /dev/stdout would wipe the log that it leads to.
std::optional<int> standard_stream_of(const struct stat& file) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
        struct stat stream {};
        if (::fstat(fd, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino) return fd;
    }
    return std::nullopt;
}

}  // namespace

Output::Output(const std::string& path, mode_t permissions) : path_(path) {
    if (path.empty() || path == "-") {
        path_ = "standard output";
        fd_ = STDOUT_FILENO;
        return;
    }
    struct stat old {};
    if (::stat(path.c_str(), &old) != 0) {
        open_replacement(permissions);
    } else if (const std::optional<int> stream = standard_stream_of(old)) {
        file_ = Descriptor(::fcntl(*stream, F_DUPFD_CLOEXEC, 0));
    } else if (!S_ISREG(old.st_mode)) {
        file_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));  // a device or pipe must not be replaced
    } else {
        refuse_an_input();
        // A rename would replace it all the same, and for root, so would a write.
        if ((old.st_mode & 0222) == 0) fail("{} is read-only; remove it, or choose another output", path);
        path_ = std::filesystem::canonical(path);  // write through a symbolic link
        open_replacement(permissions & old.st_mode);
    }
    if (!file_) fail_errno("cannot write {}", path);
    fd_ = file_.get();
}

void Output::open_replacement(mode_t permissions) {
    temporary_path_ = fmt::format("{}.{}.tmp", path_, ::getpid());
    if (::access("/proc/self/fd", F_OK) == 0) {
        const std::string folder = std::filesystem::absolute(path_).parent_path();
        file_ = Descriptor(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, permissions));
    }
    nameless_ = static_cast<bool>(file_);  // NFS and FAT have no such files
    if (!file_)
        file_ = Descriptor(::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
}

void Output::refuse_an_input() const {
    if (is_input(path_)) fail("{} is an input; choose another output", path_);
}

Output::~Output() {
    if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void Output::flush(std::string_view more) {
    if (more.size() < flush_size) buffer_.append(std::exchange(more, {}));
    write_all(fd_, as_bytes(buffer_), path_);
    buffer_.clear();
    write_all(fd_, as_bytes(more), path_);
}

void Output::commit() {
    if (fd_ >= 0) flush();
    if (temporary_path_.empty()) return;
    refuse_an_input();
    const std::string own_link = fmt::format("/proc/self/fd/{}", fd_);
    if (nameless_ && ::linkat(AT_FDCWD, own_link.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
        fail_errno("cannot write {}", path_);
    }
    if (::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_errno("cannot write {}", path_);
    temporary_path_.clear();
}

bool Output::wants_colour() const { return fd_ >= 0 && ::isatty(fd_) == 1 && std::getenv("NO_COLOR") == nullptr; }

}  // namespace cstrace
