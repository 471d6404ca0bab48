// The input is an archive, or a tar file that is made into one so that mutations get past both checksums.
#include "tracefile/archive/archive.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/error.h"
#include "support.h"
#include "tracefile/zstd_streams.h"

namespace {

std::string packed(std::string tar) {
    constexpr size_t block = 512, checksum_at = 148, magic_at = 257;
    for (size_t at = 0; at + block <= tar.size(); at += block) {
        if (tar.compare(at + magic_at, 5, "ustar") != 0) continue;
        tar.replace(at + checksum_at, 8, 8, ' ');
        const cstrace::Bytes header = cstrace::as_bytes(tar).subspan(at, block);
        tar.replace(at + checksum_at, 6, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)));
    }
    cstrace::Output out;
    cstrace::tracefile::Packer packer(out);
    packer.write(cstrace::as_bytes(tar));
    packer.finish();
    return out.text();
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    namespace fs = std::filesystem;
    std::string archive(as_text({data, size}));
    if (!tracefile::Unpacker::recognises({data, size})) archive = packed(archive);
    const std::string outer = fuzz::scratch_folder() + "/outer";
    const std::string folder = outer + "/inner";
    fs::create_directories(folder);
    try {
        tracefile::extract_archive(*fuzz::as_mapped_file(as_bytes(archive)), "input", folder);
    } catch (const Error&) {
        // Refusing is right.
    }
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(fuzz::scratch_folder())) {
        const std::string path = entry.path();
        fuzz::require(path == outer || path == folder || path.starts_with(folder + "/"),
                      "extraction stays in its folder");
        fuzz::require(!entry.is_symlink() && !entry.is_other(), "extraction makes only plain files");
    }
    fs::remove_all(outer);
    return 0;
}
