#pragma once

#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace cstrace::tracefile {

// The buffered file, or directory with a file named "data", that a recorder writes. It has a temporary name until
// publish(), and is removed if that never comes.
class RecordingFile {
public:
    RecordingFile(const std::string& path, bool directory);
    // Writes to a copy of `fd`, which may be a pipe, and nothing before publish(). Messages call it `name`.
    RecordingFile(int fd, std::string name);
    RecordingFile(const RecordingFile&) = delete;
    RecordingFile& operator=(const RecordingFile&) = delete;
    ~RecordingFile();

    // Takes the real name, and renames whatever had it to NAME.old.
    void publish();
    // Another recorder with the same output may have made this file NAME.old meanwhile. The two then change places, so
    // that whoever has just finished finds its own recording under the name. Throws if this file is neither.
    void reclaim_name();
    const std::string& current_path() const { return temporary_.empty() ? path_ : temporary_; }

    // After one failure every write fails, so that a file with a hole is never completed.
    void append(Bytes bytes);
    // In a pipe, only before publish().
    void overwrite(uint64_t offset, Bytes bytes);
    void flush();
    uint64_t size() const { return size_; }

private:
    bool lies_at(const std::string& path) const;
    void write_through(Bytes bytes);

    std::string path_;
    std::string temporary_;
    Descriptor file_;
    bool has_name_ = true;
    bool is_held_back_ = false;
    std::string buffer_;
    uint64_t size_ = 0;
    std::string failure_;
};

}  // namespace cstrace::tracefile
