#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace cstrace {

// Opens for reading. Anything but a regular file is refused unopened, since paths come from untrusted traces.
Descriptor open_regular_file(const std::string& path);

// Every file that the functions here open is an input, which no Output may replace. This adds one opened otherwise.
void note_input(const Descriptor& file);
bool is_input(const std::string& path);

// The whole of a regular file, or nothing if it cannot be read. Works in sysfs and procfs, where sizes are wrong.
std::optional<std::string> read_file(const std::string& path);

// Changes whenever the file is written or replaced. Empty if there is no such file.
std::string version_of_file(const std::string& path);

// Writes all of `bytes`, or throws an Error that names `path`.
void write_all(int fd, Bytes bytes, std::string_view path);

// A regular file, mapped read-only.
class MappedFile {
public:
    explicit MappedFile(const std::string& path) : MappedFile(open_regular_file(path), path) {}
    MappedFile(const Descriptor& file, const std::string& path);
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile();

    Bytes bytes() const { return bytes_; }
    // Drops the pages under `part` from resident memory; they stay readable. Ignores bytes that lie elsewhere.
    void release(Bytes part) const;

private:
    Bytes bytes_;
};

}  // namespace cstrace
