#include "capture/emulator/binary_store.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "disasm/file_facts.h"

namespace cstrace::capture {
namespace {

bool is_distribution_file(std::string_view path) {
    constexpr std::array folders{"/bin/", "/lib/", "/sbin/", "/usr/bin/", "/usr/lib/", "/usr/sbin/", "/usr/aarch64-"};
    return std::ranges::any_of(folders, [&](const char* folder) { return path.starts_with(folder); });
}

}  // namespace

std::string BinaryStore::folder() {
    if (!recording_folder_) return temporary_ ? temporary_->path() : temporary_.emplace().path();
    std::string shared = *recording_folder_ + "/binaries";
    std::error_code ignored;
    std::filesystem::create_directory(shared, ignored);
    return shared;
}

void BinaryStore::keep(const std::string& path) {
    if (!path.starts_with('/') || is_distribution_file(path)) return;
    const std::string version = version_of_file(path);
    if (std::exchange(last_versions_[path], version) == version) return;
    const CodeId id = disasm::code_id_of_file(path);
    if (!id.known()) return;
    paths_[id].insert(path);

    // A stripped copy has the same build ID, so the larger file wins.
    const std::string copy = fmt::format("{}/{}", folder(), id.name());
    const MappedFile original(path);
    std::error_code absent;
    if (const uintmax_t size = std::filesystem::file_size(copy, absent); !absent && size >= original.bytes().size()) {
        return;
    }
    Output out(copy, 0600);  // appears whole or not at all, whatever other recorders do
    out.write(as_text(original.bytes()));
    out.commit();
    std::filesystem::last_write_time(copy, std::filesystem::last_write_time(path, absent), absent);
}

void BinaryStore::embed_changed(tracefile::PerfWriter& writer) const {
    if (!temporary_) return;
    for (const auto& [id, paths] : paths_) {
        const std::string copy = fmt::format("{}/{}", temporary_->path(), id.name());
        std::error_code absent;
        const uintmax_t size = std::filesystem::file_size(copy, absent);
        const auto is_intact = [&, &wanted = id](const std::string& path) {
            std::error_code ignored;
            return disasm::code_id_of_file(path) == wanted && std::filesystem::file_size(path, ignored) == size;
        };
        if (!absent && !std::ranges::all_of(paths, is_intact)) writer.write_binary(id, MappedFile(copy).bytes());
    }
}

}  // namespace cstrace::capture
