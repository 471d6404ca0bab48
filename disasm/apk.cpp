#include "disasm/apk.h"

#include <elf.h>

namespace cstrace::disasm {

// What is needed is where a member's bytes lie in the file, which libarchive does not tell. Each member's own header
// comes just before them.
std::vector<ApkLibrary> libraries_in_apk(Bytes file) {
    constexpr std::string_view signature = "PK\3\4";
    constexpr size_t size_field = 22, name_size_field = 26, extra_size_field = 28, header_size = 30;
    constexpr uint64_t page_size = 4096;
    const std::string_view text = as_text(file);
    std::vector<ApkLibrary> libraries;
    if (!text.starts_with(signature)) return libraries;
    for (size_t at = 0; at != std::string_view::npos && at + header_size <= text.size();
         at = text.find(signature, at + 1)) {
        const size_t name_size = load<uint16_t>(&file[at + name_size_field]);
        const uint64_t offset = at + header_size + name_size + load<uint16_t>(&file[at + extra_size_field]);
        if (offset % page_size != 0 || offset >= text.size() || !text.substr(offset).starts_with(ELFMAG)) continue;
        // A writer that streams leaves the size 0 here, and the library's own headers then say where it ends.
        const uint64_t size = load<uint32_t>(&file[at + size_field]);
        const uint64_t rest = text.size() - offset;
        libraries.push_back(
            {std::string(text.substr(at + header_size, name_size)), offset, size != 0 && size < rest ? size : rest});
    }
    return libraries;
}

}  // namespace cstrace::disasm
