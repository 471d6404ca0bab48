#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/page_releaser.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/input_limits.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::tracefile {
namespace {

class Extractor {
public:
    Extractor(const MappedFile& file, const std::string& path)
        : path_(path),
          rest_(file.bytes()),
          pages_(file),
          unpacker_(path, file.bytes().size()),
          tar_(archive_read_new(), archive_read_free) {
        archive_read_support_format_tar(tar_.get());
    }

    void extract_to(const std::string& folder) {
        read_marker();
        for (uint64_t count = 0; archive_entry* entry = next_member(); ++count) {
            if (count == limit::archive_members)
                fail("{} is refused: it has more than {} members", path_, with_commas(count));
            if (archive_entry_filetype(entry) != AE_IFDIR) write_member(entry, folder);
        }
        // The checksum comes after the end of the tar file.
        while (!next_block().empty()) {
        }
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

    // No exception may pass through libarchive.
    static la_ssize_t on_read(archive* /*tar*/, void* self, const void** data) {
        auto& extractor = *static_cast<Extractor*>(self);
        try {
            const Bytes block = extractor.next_block();
            *data = block.data();
            return std::ssize(block);
        } catch (const Error& error) {
            extractor.failure_ = error.what();
            return ARCHIVE_FATAL;
        }
    }

    [[noreturn]] void fail_as_damaged() const {
        if (!failure_.empty()) throw Error(failure_);
        const char* reason = archive_error_string(tar_.get());
        fail("{} is damaged: {}", path_, reason != nullptr ? reason : "it is no sound tar file");
    }

    archive_entry* next_member() {
        archive_entry* entry = nullptr;
        const int result = archive_read_next_header(tar_.get(), &entry);
        if (result == ARCHIVE_EOF) return nullptr;
        if (result != ARCHIVE_OK) fail_as_damaged();
        return entry;
    }

    static std::string name_of_member(archive_entry* entry) {
        const char* name = entry != nullptr ? archive_entry_pathname(entry) : nullptr;
        return name != nullptr ? name : "";
    }

    size_t read_data(std::string& buffer) {
        const la_ssize_t size = archive_read_data(tar_.get(), buffer.data(), buffer.size());
        if (size < 0) fail_as_damaged();
        return size;
    }

    void read_marker() {
        const bool is_tar = archive_read_open(tar_.get(), this, nullptr, on_read, nullptr) == ARCHIVE_OK;
        if (!failure_.empty()) fail_as_damaged();
        if (!is_tar || name_of_member(next_member()) != archive_layout::marker) {
            fail("{} is compressed with zstd, but is no cstrace archive: unpack it first", path_);
        }
        std::string version(16, '\0');
        version.resize(read_data(version));
        if (trim(version) != archive_layout::version) {
            fail("{} is an archive of version {}, and this cstrace reads version {}: use a newer cstrace", path_,
                 trim(version), archive_layout::version);
        }
    }

    void write_member(archive_entry* entry, const std::string& folder) {
        const std::string name = name_of_member(entry);
        if (!is_confined_name(name)) fail("{} is refused: its member '{}' would lie outside its folder", path_, name);
        if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
            fail("{} is refused: its member '{}' is not a plain file", path_, name);
        }
        const std::filesystem::path target = std::filesystem::path(folder) / name;
        std::error_code ignored;
        std::filesystem::create_directories(target.parent_path(), ignored);
        const Descriptor file(::open(target.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        if (!file) fail_errno("cannot extract '{}' from {}", name, path_);
        const std::string what = fmt::format("{}, unpacked from {} (TMPDIR sets where)", target.string(), path_);
        while (const size_t size = read_data(buffer_)) {
            // The holes of a sparse member cost nothing to unpack, so they are counted here.
            if (size > allowance_)
                fail("{} is refused: it unpacks to more than the limit for a file of its size", path_);
            allowance_ -= size;
            write_all(file.get(), as_bytes(buffer_).first(size), what);
        }
    }

    const std::string& path_;
    Bytes rest_;
    PageReleaser pages_;
    Unpacker unpacker_;
    std::unique_ptr<archive, int (*)(archive*)> tar_;
    std::string failure_;
    std::string buffer_ = std::string(256 << 10, '\0');
    uint64_t allowance_ = limit::unpacked_bytes(rest_.size());
};

}  // namespace

bool is_confined_name(std::string_view name) {
    const std::string bounded = fmt::format("/{}/", name);
    return std::ranges::count(name, '/') < limit::archive_depth &&
           std::ranges::none_of(std::array{"//", "/./", "/../"},
                                [&](const char* part) { return bounded.find(part) != std::string::npos; });
}

void extract_archive(const MappedFile& file, const std::string& path, const std::string& folder) {
    Extractor(file, path).extract_to(folder);
}

}  // namespace cstrace::tracefile
