#include "tracefile/archive/unpack.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "tracefile/archive/members.h"

namespace cstrace::tracefile {

bool is_packed(Bytes bytes) {
    constexpr std::array<std::string_view, 5> signatures{"PK\3\4", "\x1f\x8b\x08", "\3757zXZ", "BZh",
                                                         "\x28\xb5\x2f\xfd"};
    return std::ranges::any_of(signatures, [&](std::string_view each) { return as_text(bytes).starts_with(each); });
}

std::vector<std::string> unpack_files(const MappedFile& file, const std::string& path, const std::string& folder) {
    MemberReader members(file, path);
    for (const auto support :
         {archive_read_support_filter_gzip, archive_read_support_filter_xz, archive_read_support_filter_bzip2,
          archive_read_support_filter_zstd, archive_read_support_format_zip, archive_read_support_format_tar,
          archive_read_support_format_raw}) {
        support(members.handle());
    }
    if (archive_read_open_memory(members.handle(), file.bytes().data(), file.bytes().size()) != ARCHIVE_OK)
        members.fail_as_damaged();
    std::vector<std::string> names;
    while (archive_entry* entry = members.next()) {
        const std::string name = std::filesystem::path(MemberReader::name_of(entry)).lexically_normal().relative_path();
        const bool is_apple_metadata = file_name(name).starts_with("._");
        if (!MemberReader::is_plain_file(entry) || is_apple_metadata) continue;
        members.write_out(name, folder);
        names.push_back(name);
    }
    return names;
}

std::shared_ptr<const MappedFile> unpack_only_file(std::shared_ptr<const MappedFile> file, const std::string& path) {
    if (!is_packed(file->bytes())) return file;
    const TemporaryFolder folder;  // a mapping outlives its file
    const std::vector<std::string> names = unpack_files(*file, path, folder.path());
    if (names.size() != 1) fail("{} holds {}, so unpack it and name the dump", path, counted(names.size(), "file"));
    return std::make_shared<const MappedFile>(fmt::format("{}/{}", folder.path(), names.front()));
}

}  // namespace cstrace::tracefile
