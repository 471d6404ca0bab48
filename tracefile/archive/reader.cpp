#include <algorithm>

#include "base/error.h"
#include "base/page_releaser.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/archive/members.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::tracefile {
namespace {

class Extractor {
public:
    Extractor(const MappedFile& file, const std::string& path)
        : path_(path), rest_(file.bytes()), pages_(file), unpacker_(path, file.bytes().size()), members_(file, path) {
        archive_read_support_format_tar(members_.handle());
    }

    bool extract_to(const std::string& folder) {
        if (!read_marker()) return false;
        while (archive_entry* entry = members_.next()) {
            if (archive_entry_filetype(entry) == AE_IFDIR) continue;
            const std::string name = MemberReader::name_of(entry);
            if (!MemberReader::is_plain_file(entry))
                fail("{} is refused: its member '{}' is not a plain file", path_, name);
            members_.write_out(name, folder);
        }
        // The checksum comes after the end of the tar file.
        while (!next_block().empty()) {
        }
        return true;
    }

private:
    // Empty at the end.
    Bytes next_block() {
        constexpr size_t piece_size = 1 << 20;
        for (;;) {
            const std::optional<Bytes> block = unpacker_.next();
            if (!block) fail("{} is damaged: copy it again", path_);
            if (!block->empty()) return *block;
            if (rest_.empty() && unpacker_.ends_frame()) return {};
            if (rest_.empty()) fail("{} is cut short: copy it again", path_);
            const Bytes piece = rest_.first(std::min(piece_size, rest_.size()));
            rest_ = rest_.subspan(piece.size());
            pages_.touched(piece);
            unpacker_.feed(piece);
        }
    }

    static la_ssize_t on_read(archive* /*tar*/, void* self, const void** data) {
        auto& extractor = *static_cast<Extractor*>(self);
        try {
            const Bytes block = extractor.next_block();
            *data = block.data();
            return std::ssize(block);
        } catch (const Error& error) {
            extractor.members_.failure = error.what();
            return ARCHIVE_FATAL;
        }
    }

    bool read_marker() {
        const bool is_tar = archive_read_open(members_.handle(), this, nullptr, on_read, nullptr) == ARCHIVE_OK;
        if (!members_.failure.empty()) members_.fail_as_damaged();
        if (!is_tar || MemberReader::name_of(members_.next()) != archive_layout::marker) return false;
        std::string version(16, '\0');
        version.resize(members_.read(version));
        if (trim(version) != archive_layout::version) {
            fail("{} is an archive of version {}, and this cstrace reads version {}: use a newer cstrace", path_,
                 trim(version), archive_layout::version);
        }
        return true;
    }

    const std::string& path_;
    Bytes rest_;
    PageReleaser pages_;
    Unpacker unpacker_;
    MemberReader members_;
};

}  // namespace

bool extract_archive(const MappedFile& file, const std::string& path, const std::string& folder) {
    return Extractor(file, path).extract_to(folder);
}

}  // namespace cstrace::tracefile
