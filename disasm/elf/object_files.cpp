#include "disasm/elf/object_files.h"

#include <ar.h>

#include "base/error.h"
#include "base/files.h"
#include "disasm/elf/elf_image.h"

namespace cstrace::disasm {

std::vector<std::shared_ptr<const Image>> open_object_files(const std::string& path,
                                                            const std::vector<std::string>& symfs) {
    const Descriptor file = open_regular_file(path);
    const MappedFile mapped(file, path);
    if (as_text(mapped.bytes()).starts_with("!<thin>"))
        fail("{} is a thin archive; name its object files instead", path);
    if (!as_text(mapped.bytes()).starts_with(ARMAG))
        return {std::make_shared<ElfImage>(std::make_shared<const ElfFile>(path), DebugSearch{symfs, path})};

    using Handle = std::unique_ptr<Elf, int (*)(Elf*)>;
    elf_version(EV_CURRENT);
    const Handle archive(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
    std::vector<std::shared_ptr<const Image>> images;
    for (Elf_Cmd command = ELF_C_READ_MMAP; archive && command != ELF_C_NULL;) {
        const Handle member(elf_begin(file.get(), command, archive.get()), elf_end);
        const Elf_Arhdr* header = elf_getarhdr(member.get());
        if (header == nullptr) break;
        const uint64_t start = elf_getbase(member.get());
        if (header->ar_name[0] != '/') {  // the index and the long names
            ByteReader reader(mapped.bytes(), path);
            reader.skip(start);
            auto object = std::make_shared<const ElfFile>(reader.take(header->ar_size),
                                                          fmt::format("{}({})", path, header->ar_name));
            images.push_back(std::make_shared<ElfImage>(std::move(object), DebugSearch{}));
        }
        command = elf_next(member.get());
    }
    if (images.empty()) fail("{} holds no object file", path);
    return images;
}

}  // namespace cstrace::disasm
