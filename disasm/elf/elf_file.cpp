#include "disasm/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <zstd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::disasm {
namespace {

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

[[noreturn]] void refuse_other_format(const std::string& path, std::string_view start) {
    const auto has = [&](size_t offset, std::string_view magic) {
        return start.size() > offset && start.substr(offset).starts_with(magic);
    };
    constexpr std::string_view needed = "pass the ELF vmlinux of the same build, or record with --kernel";
    const bool compressed = has(0, "\x1f\x8b") ||
                            has(0,
                                "\xfd"
                                "7zXZ") ||
                            has(0, "\x28\xb5\x2f\xfd") || has(0, "\x02\x21\x4c\x18") || has(0, "BZh");
    const bool named_as_kernel = file_name(path).starts_with("vmlinu") || file_name(path).starts_with("Image");
    if (has(0x38, "ARM\x64")) fail("{} is a bare kernel Image, with no symbols or addresses; {}", path, needed);
    if (has(4, "zimg") || has(0x24, "\x18\x28\x6f\x01") || (compressed && named_as_kernel)) {
        fail("{} is a compressed kernel, with no symbols or addresses; {}", path, needed);
    }
    if (compressed) fail("{} is compressed; unpack it into a folder and pass that as --symfs", path);
    if (has(0, ELFMAG)) fail("{} is a damaged ELF file", path);
    fail("{} is not an ELF file", path);
}

std::string machine_name(const GElf_Ehdr& header) {
    const char* name = dwelf_elf_e_machine_string(header.e_machine);
    return name != nullptr ? name : fmt::format("machine {}", header.e_machine);
}

}  // namespace

ElfSymbolTable::ElfSymbolTable(const ElfFile& file, const ElfSection* table) : file_(file) {
    if (table == nullptr || (table->header.sh_type != SHT_SYMTAB && table->header.sh_type != SHT_DYNSYM)) return;
    data_ = elf_getdata(table->handle, nullptr);
    names_ = as_text(file.contents(file.section_at(table->header.sh_link)));
    if (data_ != nullptr) size_ = data_->d_size / gelf_fsize(file.handle(), ELF_T_SYM, 1, EV_CURRENT);
}

ElfSymbol ElfSymbolTable::operator[](size_t index) const {
    GElf_Sym raw;
    if (index >= size_ || gelf_getsym(data_, static_cast<int>(index), &raw) == nullptr) return {};
    ElfSymbol symbol{.value = raw.st_value, .size = raw.st_size};
    symbol.type = GELF_ST_TYPE(raw.st_info);
    symbol.binding = GELF_ST_BIND(raw.st_info);
    if (raw.st_name < names_.size()) {
        symbol.name = names_.substr(raw.st_name, names_.find('\0', raw.st_name) - raw.st_name);
        if (symbol.binding != STB_LOCAL) symbol.name = symbol.name.substr(0, symbol.name.find('@'));
    }
    if (raw.st_shndx != SHN_UNDEF && raw.st_shndx < SHN_LORESERVE) symbol.section = file_.section_at(raw.st_shndx);
    if (symbol.section != nullptr && file_.is_relocatable()) symbol.value += symbol.section->header.sh_addr;
    return symbol;
}

std::optional<ElfSymbol> ElfSymbolTable::find(std::string_view name) const {
    for (size_t index = 1; index < size_; ++index) {
        if (const ElfSymbol symbol = (*this)[index]; symbol.name == name && symbol.value != 0) return symbol;
    }
    return std::nullopt;
}

ElfFile::ElfFile(const std::string& path) : path_(path) {
    start_libelf();
    const Descriptor file = open_regular_file(path);
    // A private mapping, since a module's debug sections are relocated in place.
    elf_.reset(elf_begin(file.get(), ELF_C_READ_MMAP_PRIVATE, nullptr));
    if (!elf_ || gelf_getehdr(handle(), &header_) == nullptr) {
        refuse_other_format(path, as_text(MappedFile(file, path).bytes()));
    }
    elf_cntl(handle(), ELF_C_FDREAD);
    read_headers();
}

ElfFile::ElfFile(Bytes image, std::string name) : path_(std::move(name)), copy_(image.begin(), image.end()) {
    start_libelf();
    elf_.reset(elf_memory(copy_.data(), copy_.size()));
    if (!elf_ || gelf_getehdr(handle(), &header_) == nullptr) refuse_other_format(path_, as_text(image));
    read_headers();
}

void ElfFile::read_headers() {
    size_t size = 0;
    const char* start = elf_rawfile(handle(), &size);
    if (start != nullptr) bytes_ = as_bytes({start, size});

    size_t count = 0;
    size_t names = 0;
    if (elf_getshdrnum(handle(), &count) != 0 || elf_getshdrstrndx(handle(), &names) != 0) count = 0;
    sections_.resize(count);
    for (size_t index = 0; index < count; ++index) {
        ElfSection& section = sections_[index];
        section.handle = elf_getscn(handle(), index);
        if (gelf_getshdr(section.handle, &section.header) == nullptr) continue;
        if (const char* name = elf_strptr(handle(), names, section.header.sh_name)) section.name = name;
    }
    read_build_id();
    if (is_relocatable()) {
        unpack_zstd_sections();
        load_module();
    } else {
        read_segments();
    }
}

void ElfFile::read_build_id() {
    const void* id = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(handle(), &id);
    if (size > 0) build_id_ = to_hex(Bytes(static_cast<const uint8_t*>(id), size));
}

void ElfFile::read_segments() {
    GElf_Phdr header;
    for (int index = 0; gelf_getphdr(handle(), index, &header) != nullptr; ++index) {
        if (header.p_type != PT_LOAD || header.p_filesz == 0 || header.p_offset >= bytes_.size()) continue;
        const Bytes bytes = bytes_.subspan(header.p_offset, std::min(header.p_filesz, bytes_.size() - header.p_offset));
        segments_.push_back({header.p_vaddr, header.p_offset, bytes, (header.p_flags & PF_X) != 0});
    }
    std::ranges::sort(segments_, {}, &Segment::address);
}

void ElfFile::require_arm_code() const {
    if (!is_arm()) fail("{} is for {}, not Arm", path_, machine_name(header_));
    if (header_.e_ident[EI_DATA] != ELFDATA2LSB) fail("{} is big-endian, which is not supported", path_);
    const ElfSection* text = section(".text");
    if (text != nullptr && text->header.sh_type == SHT_NOBITS) fail("{} holds debug information but no code", path_);
}

const ElfSection* ElfFile::section(std::string_view name) const {
    const auto found = std::ranges::find(sections_, name, &ElfSection::name);
    return found == sections_.end() ? nullptr : &*found;
}

const ElfSection* ElfFile::section_of_type(uint32_t type) const {
    const auto found = std::ranges::find(sections_, type, [](const ElfSection& one) { return one.header.sh_type; });
    return found == sections_.end() ? nullptr : &*found;
}

Bytes ElfFile::contents(const ElfSection* section) const {
    GElf_Shdr now;
    if (section == nullptr || gelf_getshdr(section->handle, &now) == nullptr) return {};
    if ((now.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(section->handle, 0, 0) < 0) return {};
    const Elf_Data* data = elf_getdata(section->handle, nullptr);
    if (data == nullptr || data->d_buf == nullptr) return {};
    return {static_cast<const uint8_t*>(data->d_buf), data->d_size};
}

void ElfFile::unpack_zstd_sections() const {
    constexpr uint32_t elfcompress_zstd = 2;
    constexpr uint64_t greatest_ratio = 1024;  // far beyond what DWARF reaches, so that a small file cannot fill memory
    for (const ElfSection& section : sections_) {
        GElf_Shdr header;
        GElf_Chdr packing;
        if (gelf_getshdr(section.handle, &header) == nullptr || (header.sh_flags & SHF_COMPRESSED) == 0) continue;
        if (gelf_getchdr(section.handle, &packing) == nullptr || packing.ch_type != elfcompress_zstd) continue;
        // From 0.189 on libelf can do this, and must: a later libdw reads raw data, which cannot be replaced.
        if (elf_compress(section.handle, 0, 0) > 0) continue;
        Elf_Data* data = elf_getdata(section.handle, nullptr);
        const size_t skipped = gelf_fsize(handle(), ELF_T_CHDR, 1, EV_CURRENT);
        std::vector<uint8_t>& bytes =
            unpacked_sections_.emplace_back(std::min(packing.ch_size, data->d_size * greatest_ratio));
        const size_t size = ZSTD_decompress(bytes.data(), bytes.size(),
                                            static_cast<const uint8_t*>(data->d_buf) + skipped, data->d_size - skipped);
        if (size != packing.ch_size) fail("{} is damaged: its section {} cannot be decompressed", path_, section.name);
        data->d_buf = bytes.data();
        data->d_size = header.sh_size = size;
        data->d_type = ELF_T_BYTE;
        header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
        gelf_update_shdr(section.handle, &header);
    }
}

std::vector<ElfRelocation> ElfFile::relocations(const ElfSection& section) const {
    std::vector<ElfRelocation> all;
    const auto add = [&](uint64_t offset, uint64_t info, std::optional<int64_t> addend) {
        all.push_back(
            {offset, static_cast<uint32_t>(GELF_R_TYPE(info)), static_cast<uint32_t>(GELF_R_SYM(info)), addend});
    };
    if (section.header.sh_type != SHT_RELA && section.header.sh_type != SHT_REL) return all;
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    if (section.header.sh_type == SHT_RELA) {
        GElf_Rela one;
        for (int i = 0; gelf_getrela(data, i, &one) != nullptr; ++i) add(one.r_offset, one.r_info, one.r_addend);
    } else {
        GElf_Rel one;
        for (int i = 0; gelf_getrel(data, i, &one) != nullptr; ++i) add(one.r_offset, one.r_info, std::nullopt);
    }
    return all;
}

ElfSymbolTable ElfFile::symbol_table() const {
    const ElfSection* full = section_of_type(SHT_SYMTAB);
    return {*this, full != nullptr ? full : section_of_type(SHT_DYNSYM)};
}

}  // namespace cstrace::disasm
