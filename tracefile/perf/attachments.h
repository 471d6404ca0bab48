// Files and code that cstrace stores among the records of a perf.data.
//
// Each is cut into records of the type HEADER_EVENT_TYPE, which no perf has written since 2013 and every perf skips. A
// type of our own would stop perf 6.1, and a feature section would be lost with a recorder that is killed.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_writer.h"

namespace cstrace::tracefile {

enum class AttachmentKind : uint32_t {
    binary = 1,  // an ELF file; the key is its CodeId::name()
    generated,   // a version of generated code; the key is the number in its MMAP2 record
    memory,      // executable anonymous memory; the key is "PID ADDRESS"
    jitdump,     // the key of these two is the process ID
    perf_map,
    note,  // in a stream, which has no other place for the recorder's notes
};

// Gives `write_record` the body of each record.
void write_attachment(AttachmentKind kind, std::string_view key, Bytes bytes,
                      const std::function<void(const ByteWriter&)>& write_record);

class Attachments {
public:
    using Parts = std::vector<Bytes>;

    // Ignores a record that is not ours. `body` must outlive this. A later attachment replaces one with the same key.
    void add_record(Bytes body, std::string_view what);
    // By key, without those that the file holds only the start of.
    const std::map<std::string, Parts>& of_kind(AttachmentKind kind) { return whole_[kind]; }

private:
    std::map<AttachmentKind, std::map<std::string, Parts>> whole_;
    // The records of one attachment follow each other.
    Parts open_;
    uint64_t open_size_ = 0;
};

// The parts as one span, which lives in `storage` if they had to be copied.
Bytes join_parts(const Attachments::Parts& parts, std::vector<std::shared_ptr<const void>>& storage);

}  // namespace cstrace::tracefile
