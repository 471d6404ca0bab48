#include "gdbserver/helper_library.h"

#include <dwarf.h>
#include <elf.h>

#include <array>

#include "base/byte_writer.h"
#include "base/text.h"

namespace cstrace::gdbserver {
namespace {

constexpr uint32_t nop = 0xd503201f, mov_x8_rt_sigreturn = 0xd2801168, svc = 0xd4000001;
constexpr std::array helper_instructions{nop, nop, nop, nop, nop, mov_x8_rt_sigreturn, svc, nop};
constexpr uint8_t frame_size = 16, slot_size = 8, link_register = disasm::UnwindRow::link_register;

// Each entry is a multiple of 8 bytes long.
ByteWriter call_frame_information() {
    using Eight = std::array<uint8_t, 8>;
    constexpr uint8_t version = 1, code_alignment = 4, minus_eight = 0x78;
    ByteWriter out;
    out.put(uint32_t{20}, uint32_t{DW_CIE_ID_32}, version, '\0', code_alignment, minus_eight, link_register);
    out.put(Eight{DW_CFA_def_cfa, disasm::UnwindRow::stack_pointer, frame_size, DW_CFA_offset | link_register, 1});
    out.align();
    const auto describe = [&out](uint64_t start, uint64_t end, Eight instructions) {
        out.put(uint32_t{28}, uint32_t{0}, start, end - start, instructions);
    };
    describe(4, invented::code, {});  // GDB takes an entry at 0 for one that the linker has discarded
    describe(invented::code, invented::outermost_caller + 4, {DW_CFA_undefined, link_register});
    describe(invented::outermost_caller + 4, ~uint64_t{3}, {});
    return out;
}

class ElfWriter {
public:
    ElfWriter() {
        names_.c_string("");
        symbols_.put(Elf64_Sym{});
    }

    void add_section(std::string_view name, Elf64_Shdr header, Bytes contents) {
        header.sh_name = add_name(name);
        header.sh_offset = sizeof(Elf64_Ehdr) + body_.size();
        header.sh_size = header.sh_type == SHT_NOBITS ? header.sh_size : contents.size();
        body_.append(contents).align();
        sections_.push_back(header);
    }

    void add_code(const NamedCode& code, Bytes contents) {
        for (const disasm::Symbol& symbol : code.symbols) {
            symbols_.put(Elf64_Sym{add_name(printable(symbol.name)), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0,
                                   static_cast<uint16_t>(sections_.size()), symbol.address, symbol.size});
        }
        const uint32_t type = contents.empty() ? SHT_NOBITS : SHT_PROGBITS;
        add_section(".text." + std::to_string(sections_.size()),
                    {0, type, SHF_ALLOC | SHF_EXECINSTR, code.start, 0, code.end - code.start}, contents);
    }

    std::string finish() {
        const auto strings = static_cast<uint16_t>(sections_.size() + 1);
        add_section(".symtab",
                    {.sh_type = SHT_SYMTAB, .sh_link = strings, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
                    symbols_.bytes());
        const uint32_t name = add_name(".strtab");
        sections_.push_back({name, SHT_STRTAB, 0, 0, sizeof(Elf64_Ehdr) + body_.size(), names_.size()});
        body_.append(names_.bytes()).align();
        ByteWriter file;
        file.put(Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_EXEC,
                            .e_machine = EM_AARCH64,
                            .e_version = EV_CURRENT,
                            .e_entry = invented::signal_return + 8,  // a backtrace ends in the function here
                            .e_shoff = sizeof(Elf64_Ehdr) + body_.size(),
                            .e_ehsize = sizeof(Elf64_Ehdr),
                            .e_shentsize = sizeof(Elf64_Shdr),
                            .e_shnum = static_cast<uint16_t>(sections_.size()),
                            .e_shstrndx = strings});
        file.append(body_.bytes());
        for (const Elf64_Shdr& section : sections_) file.put(section);
        return std::string(as_text(file.bytes()));
    }

private:
    uint32_t add_name(std::string_view name) {
        const uint32_t offset = names_.size();
        names_.c_string(name);
        return offset;
    }

    ByteWriter body_, names_, symbols_;
    std::vector<Elf64_Shdr> sections_{1};
};

}  // namespace

std::string make_helper_library(std::span<const NamedCode> named_code) {
    constexpr size_t most_sections = 60'000;  // of the 65,280 that ELF has numbers for
    ElfWriter writer;
    writer.add_code({invented::code,
                     invented::code + helper_code().size(),
                     {{invented::outermost_caller - 4, 8, "<unknown callers>"},
                      {invented::unknown_caller - 4, 8, "<untraced code>"}}},
                    helper_code());
    for (const NamedCode& code : named_code.first(std::min(named_code.size(), most_sections)))
        writer.add_code(code, {});
    writer.add_section(".debug_frame", {.sh_type = SHT_PROGBITS}, call_frame_information().bytes());
    return writer.finish();
}

std::string make_empty_program() { return ElfWriter().finish(); }

Bytes helper_code() {
    return {reinterpret_cast<const uint8_t*>(helper_instructions.data()), sizeof helper_instructions};
}

Bytes signal_return_code() { return helper_code().subspan(invented::signal_return - invented::code, 8); }

disasm::UnwindRow helper_row() {
    disasm::UnwindRow row{.cfa_offset = frame_size};
    row.rules[link_register].offset = -slot_size;
    return row;
}

}  // namespace cstrace::gdbserver
