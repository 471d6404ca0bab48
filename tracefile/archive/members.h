// Reads the members of a tar or zip file through libarchive, and writes them out. For this folder only.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <string>

#include "base/files.h"

namespace cstrace::tracefile {

class MemberReader {
public:
    // The caller chooses the formats and opens handle(). `path` names the file in messages.
    MemberReader(const MappedFile& file, std::string path);

    archive* handle() const { return archive_.get(); }
    // Null at the end.
    archive_entry* next();
    static std::string name_of(archive_entry* entry);
    static bool is_plain_file(archive_entry* entry);

    // Of the present member. Returns the number of bytes.
    size_t read(std::string& buffer);
    // Refuses a name that leads outside `folder`, and more bytes in all than a file of this size may hold.
    void write_out(const std::string& name, const std::string& folder);

    // No exception may pass through libarchive, so a callback leaves its message here, to be thrown afterwards.
    std::string failure;
    [[noreturn]] void fail_as_damaged() const;

private:
    std::string path_;
    std::unique_ptr<archive, int (*)(archive*)> archive_;
    uint64_t allowance_;
    uint64_t count_ = 0;
    std::string buffer_ = std::string(256 << 10, '\0');
};

}  // namespace cstrace::tracefile
