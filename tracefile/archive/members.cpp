#include "tracefile/archive/members.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/input_limits.h"

namespace cstrace::tracefile {

bool is_confined_name(std::string_view name) {
    const std::string bounded = fmt::format("/{}/", name);
    return std::ranges::count(name, '/') < limit::archive_depth &&
           std::ranges::none_of(std::array{"//", "/./", "/../"},
                                [&](const char* part) { return bounded.find(part) != std::string::npos; });
}

MemberReader::MemberReader(const MappedFile& file, std::string path)
    : path_(std::move(path)),
      archive_(archive_read_new(), archive_read_free),
      allowance_(limit::unpacked_bytes(file.bytes().size())) {}

void MemberReader::fail_as_damaged() const {
    if (!failure.empty()) throw Error(failure);
    const char* reason = archive_error_string(handle());
    fail("{} is damaged: {}", path_, reason != nullptr ? reason : "it cannot be unpacked");
}

archive_entry* MemberReader::next() {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(handle(), &entry);
    if (result == ARCHIVE_EOF) return nullptr;
    if (result != ARCHIVE_OK) fail_as_damaged();
    if (count_++ > limit::archive_members)
        fail("{} is refused: it has more than {} members", path_, with_commas(limit::archive_members));
    return entry;
}

std::string MemberReader::name_of(archive_entry* entry) {
    const char* name = entry != nullptr ? archive_entry_pathname(entry) : nullptr;
    return name != nullptr ? name : "";
}

bool MemberReader::is_plain_file(archive_entry* entry) {
    return archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr;
}

size_t MemberReader::read(std::string& buffer) {
    const la_ssize_t size = archive_read_data(handle(), buffer.data(), buffer.size());
    if (size < 0) fail_as_damaged();
    return size;
}

void MemberReader::write_out(const std::string& name, const std::string& folder) {
    if (!is_confined_name(name)) fail("{} is refused: its member '{}' would lie outside its folder", path_, name);
    const std::filesystem::path target = std::filesystem::path(folder) / name;
    std::error_code ignored;
    std::filesystem::create_directories(target.parent_path(), ignored);
    const Descriptor file(::open(target.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) fail_errno("cannot extract '{}' from {}", name, path_);
    const std::string what = fmt::format("{}, unpacked from {} (TMPDIR sets where)", target.string(), path_);
    while (const size_t size = read(buffer_)) {
        // The holes of a sparse member cost nothing to unpack, so they are counted here.
        if (size > allowance_) fail("{} is refused: it unpacks to more than the limit for a file of its size", path_);
        allowance_ -= size;
        write_all(file.get(), as_bytes(buffer_).first(size), what);
    }
}

}  // namespace cstrace::tracefile
