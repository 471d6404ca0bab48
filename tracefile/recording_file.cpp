#include "tracefile/recording_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace cstrace::tracefile {
namespace {

constexpr size_t write_buffer_size = 256 << 10;

// A read-only file is never replaced, and a directory only if a recorder made it.
void check_replaceable(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(path, ignored);
    constexpr fs::perms writable = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
    if (fs::exists(status) && (status.permissions() & writable) == fs::perms::none) {
        fail("cannot replace {}: it is read-only; remove it, or choose another name with -o", path);
    }
    if (!fs::is_directory(status)) return;
    bool recording = fs::exists(path + "/data", ignored);
    for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
        const std::string name = entry.path().filename();
        recording &=
            name.starts_with("kcore_dir") || ((name == "data" || name.starts_with("data.")) && entry.is_regular_file());
    }
    if (!recording)
        fail("cannot replace {}: it is a directory that holds no recording; choose another name with -o", path);
}

}  // namespace

RecordingFile::RecordingFile(const std::string& path, bool directory) : path_(path) {
    while (path_.size() > 1 && path_.back() == '/') path_.pop_back();
    struct stat status {};
    const bool exists = ::stat(path_.c_str(), &status) == 0;
    if (path_ == "-" || path_.empty() || (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
        if (path_ != "/dev/null" || directory)
            fail("cannot record to '{}': give -o the name of a file, or - for standard output", path);
        file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
        if (!file_) fail_errno("cannot write {}", path);
        return;
    }
    if (exists) {
        check_replaceable(path_);
        check_replaceable(path_ + ".old");
    }
    std::string name = path_ + ".XXXXXX";
    if (!directory) {
        file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    } else if (::mkdtemp(name.data()) != nullptr && ::mkdir((name + "/kcore_dir").c_str(), 0700) == 0) {
        file_ = Descriptor(::open((name + "/data").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    }
    if (!file_) fail_errno("cannot write {}", path);
    temporary_ = name;
}

RecordingFile::RecordingFile(int fd, std::string name)
    : path_(std::move(name)), file_(::fcntl(fd, F_DUPFD_CLOEXEC, 0)), has_name_(false), is_held_back_(true) {
    if (!file_) fail_errno("cannot write {}", path_);
}

RecordingFile::~RecordingFile() {
    std::error_code ignored;
    if (!temporary_.empty()) {
        std::filesystem::remove_all(temporary_, ignored);
        return;
    }
    try {
        flush();
    } catch (const Error&) {
        // The file then ends early, which a reader can tell.
    }
}

void RecordingFile::publish() {
    is_held_back_ = false;
    flush();
    if (temporary_.empty()) return;
    if (struct stat status{}; ::lstat(path_.c_str(), &status) == 0) {
        const std::string old = path_ + ".old";
        check_replaceable(old);
        std::error_code ignored;
        std::filesystem::remove_all(old, ignored);
        if (::rename(path_.c_str(), old.c_str()) != 0) fail_errno("cannot rename {} to {}", path_, old);
    }
    if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_errno("cannot write {}", path_);
    temporary_.clear();
}

bool RecordingFile::lies_at(const std::string& path) const {
    struct stat own {};
    if (::fstat(file_.get(), &own) != 0) return false;
    return std::ranges::any_of(std::array{path, path + "/data"}, [&own](const std::string& candidate) {
        struct stat status {};
        return ::stat(candidate.c_str(), &status) == 0 && status.st_dev == own.st_dev && status.st_ino == own.st_ino;
    });
}

void RecordingFile::reclaim_name() {
    if (!has_name_ || lies_at(path_)) return;
    const std::string old = path_ + ".old";
    if (lies_at(old) && ::renameat2(AT_FDCWD, old.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) == 0) return;
    fail("{} was moved or replaced during the recording; if several recorders run at once, give each its own -o",
         path_);
}

void RecordingFile::append(Bytes bytes) {
    if (buffer_.size() + bytes.size() > write_buffer_size) flush();
    if (bytes.size() > write_buffer_size && !is_held_back_) {
        write_through(bytes);
    } else {
        buffer_.append(as_text(bytes));
    }
    size_ += bytes.size();
}

void RecordingFile::overwrite(uint64_t offset, Bytes bytes) {
    if (is_held_back_) {
        buffer_.replace(offset, bytes.size(), as_text(bytes));
        return;
    }
    flush();
    if (::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
        static_cast<ssize_t>(bytes.size())) {
        fail_errno("cannot write {}", path_);
    }
}

void RecordingFile::flush() {
    if (is_held_back_) return;
    write_through(as_bytes(buffer_));
    buffer_.clear();
}

void RecordingFile::write_through(Bytes bytes) {
    if (!failure_.empty()) throw Error(failure_);
    try {
        write_all(file_.get(), bytes, path_);
    } catch (const Error& error) {
        failure_ = error.what();
        throw;
    }
}

}  // namespace cstrace::tracefile
