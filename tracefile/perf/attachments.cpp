#include "tracefile/perf/attachments.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cstrace::tracefile {
namespace {

constexpr std::string_view attachment_magic = "CSTRDATA";
constexpr size_t attachment_part_size = 60 << 10;  // a record's size has 16 bits

// After the magic. The key and the part's bytes follow, and then padding to a multiple of 8 bytes.
struct AttachmentHeader {
    AttachmentKind kind;
    uint16_t key_size;
    uint16_t part_size;
    uint64_t offset;
    uint64_t total_size;
};

}  // namespace

void write_attachment(AttachmentKind kind, std::string_view key, Bytes bytes,
                      const std::function<void(const ByteWriter&)>& write_record) {
    for (size_t offset = 0; offset < bytes.size(); offset += attachment_part_size) {
        const Bytes part = bytes.subspan(offset, std::min(attachment_part_size, bytes.size() - offset));
        const AttachmentHeader header{kind, static_cast<uint16_t>(key.size()), static_cast<uint16_t>(part.size()),
                                      offset, bytes.size()};
        write_record(
            ByteWriter().append(as_bytes(attachment_magic)).put(header).append(as_bytes(key)).append(part).align());
    }
}

void Attachments::add_record(Bytes body, std::string_view what) {
    if (!as_text(body).starts_with(attachment_magic)) return;
    ByteReader in(body.subspan(attachment_magic.size()), what);
    const auto header = in.read<AttachmentHeader>();
    const std::string key = in.text(header.key_size);
    if (header.offset == 0) {
        open_.clear();
        open_size_ = 0;
    }
    if (header.offset != open_size_) fail("{} is damaged", what);
    open_.push_back(in.take(header.part_size));
    open_size_ += header.part_size;
    if (open_size_ == header.total_size) whole_[header.kind][key] = std::exchange(open_, {});
}

Bytes join_parts(const Attachments::Parts& parts, std::vector<std::shared_ptr<const void>>& storage) {
    if (parts.size() == 1) return parts.front();
    const auto whole = std::make_shared<std::string>();
    for (const Bytes part : parts) whole->append(as_text(part));
    storage.push_back(whole);
    return as_bytes(*whole);
}

}  // namespace cstrace::tracefile
