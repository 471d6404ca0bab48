#include "base/output.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace cstrace {

Output::Output(const std::string& path, mode_t permissions) : path_(path) {
    namespace fs = std::filesystem;
    if (path.empty() || path == "-") {
        path_ = "standard output";
        fd_ = STDOUT_FILENO;
        return;
    }
    std::error_code ignored;
    const fs::file_status status = fs::status(path, ignored);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
        file_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));  // a device or pipe must not be replaced
    } else {
        if (fs::exists(status)) path_ = fs::canonical(path);  // write through a symbolic link
        temporary_path_ = fmt::format("{}.{}.tmp", path_, ::getpid());
        file_ = Descriptor(::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
    }
    if (!file_) fail_errno("cannot write {}", path);
    fd_ = file_.get();
}

Output::~Output() {
    if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void Output::flush() {
    write_all(fd_, as_bytes(buffer_), path_);
    buffer_.clear();
}

void Output::commit() {
    if (fd_ >= 0) flush();
    if (temporary_path_.empty()) return;
    if (::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_errno("cannot write {}", path_);
    temporary_path_.clear();
}

bool Output::wants_colour() const { return fd_ >= 0 && ::isatty(fd_) == 1 && std::getenv("NO_COLOR") == nullptr; }

}  // namespace cstrace
