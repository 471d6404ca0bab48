// An ELF file as libelf reads it. For this folder only.
#pragma once

#include <gelf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

struct ElfSection {
    Elf_Scn* handle = nullptr;
    GElf_Shdr header{};  // in a relocatable file, sh_addr is where the kernel's loader would put the section
    std::string_view name;

    bool is_code() const { return (header.sh_flags & SHF_EXECINSTR) != 0 && (header.sh_flags & SHF_ALLOC) != 0; }
    bool holds(uint64_t address) const { return address - header.sh_addr < header.sh_size; }
};

struct ElfSymbol {
    std::string_view name;  // without its version
    uint64_t value = 0;     // an address, even in a relocatable file; with the Thumb bit
    uint64_t size = 0;
    uint8_t type = STT_NOTYPE;
    uint8_t binding = STB_LOCAL;
    const ElfSection* section = nullptr;  // null if undefined or absolute
};

struct ElfRelocation {
    uint64_t offset = 0;
    uint32_t type = 0;
    uint32_t symbol = 0;
    std::optional<int64_t> addend;  // without one, it is in the place to be relocated
};

class ElfFile;

class ElfSymbolTable {
public:
    ElfSymbolTable(const ElfFile& file, const ElfSection* table);

    size_t size() const { return size_; }
    // An empty symbol if there is no such index.
    ElfSymbol operator[](size_t index) const;
    std::optional<ElfSymbol> find(std::string_view name) const;

private:
    const ElfFile& file_;
    Elf_Data* data_ = nullptr;
    std::string_view names_;
    size_t size_ = 0;
};

class ElfFile {
public:
    // Both throw if it is not ELF. The message tells a packed kernel or module from any other file.
    explicit ElfFile(const std::string& path);
    ElfFile(Bytes image, std::string name);

    const std::string& path() const { return path_; }
    Elf* handle() const { return elf_.get(); }
    const GElf_Ehdr& header() const { return header_; }
    const std::string& build_id() const { return build_id_; }
    const std::vector<Segment>& segments() const { return segments_; }
    const std::vector<ElfSection>& sections() const { return sections_; }
    Bytes bytes() const { return bytes_; }

    bool is_aarch32() const { return header_.e_machine == EM_ARM; }
    bool is_arm() const { return header_.e_machine == EM_AARCH64 || is_aarch32(); }
    bool is_relocatable() const { return header_.e_type == ET_REL; }
    // Throws unless it holds little-endian Arm code. A debug file does not.
    void require_arm_code() const;
    // For a kernel module: how far after the start of its memory address 0 lies.
    uint64_t module_offset() const { return module_offset_; }

    const ElfSection* section(std::string_view name) const;
    const ElfSection* section_of_type(uint32_t type) const;
    const ElfSection* section_at(size_t index) const { return index < sections_.size() ? &sections_[index] : nullptr; }
    // Decompressed. Empty if there are none, or they cannot be read.
    Bytes contents(const ElfSection* section) const;
    // libelf before 0.189 knows only zlib. After this, libdw finds the sections as if they had never been compressed.
    void unpack_zstd_sections() const;
    std::vector<ElfRelocation> relocations(const ElfSection& section) const;
    // .symtab, or else .dynsym.
    ElfSymbolTable symbol_table() const;

private:
    void read_headers();
    void read_build_id();
    void read_segments();
    // In kernel/module.cpp.
    void load_module();

    std::string path_;
    std::vector<char> copy_;
    std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
    Bytes bytes_;
    GElf_Ehdr header_{};
    std::string build_id_;
    std::vector<ElfSection> sections_;
    std::vector<Segment> segments_;
    mutable std::vector<std::vector<uint8_t>> unpacked_sections_;
    std::vector<uint8_t> module_text_;
    uint64_t module_offset_ = 0;
};

}  // namespace cstrace::disasm
