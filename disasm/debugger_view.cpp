#include "disasm/debugger_view.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <deque>

#include "disasm/elf/elf_image.h"

namespace cstrace::disasm {
namespace {

UnwindRow::Rule rule_of(Dwarf_Frame* frame, int number) {
    std::array<Dwarf_Op, 3> room{};
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_frame_register(frame, number, room.data(), &operations, &count) != 0 || count == 0) return {};
    if (operations[0].atom == DW_OP_regx) return {.other_register = operations[0].number};
    if (operations[0].atom != DW_OP_call_frame_cfa) return {};
    return {.offset = count > 1 && operations[1].atom == DW_OP_plus_uconst ? operations[1].number : 0};
}

UnwindRow row_of(Dwarf_Frame* frame) {
    UnwindRow row;
    row.return_register = dwarf_frame_info(frame, nullptr, nullptr, nullptr);
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &operations, &count) == 0 && count == 1 && operations[0].atom == DW_OP_bregx) {
        row.cfa_register = operations[0].number;
        row.cfa_offset = static_cast<int64_t>(operations[0].number2);
    }
    for (size_t number = 0; number < row.rules.size(); ++number) {
        row.rules[number] = rule_of(frame, static_cast<int>(number));
    }
    return row;
}

}  // namespace

struct DebuggerView::State {
    void read_debug_frame(const ElfFile& file) {
        if (file.section(".debug_frame") == nullptr) return;
        file.unpack_zstd_sections();
        Dwarf* dwarf = dwarfs.emplace_back(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr), dwarf_end).get();
        if (Dwarf_CFI* table = dwarf_getcfi(dwarf)) tables.push_back(table);
    }

    const Image& image;
    const ElfFile* elf = nullptr;
    std::deque<ElfFile> opened;
    std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> eh_frame{nullptr, dwarf_cfi_end};
    std::vector<std::unique_ptr<Dwarf, int (*)(Dwarf*)>> dwarfs;
    std::vector<Dwarf_CFI*> tables;
};

// Code saved from a running kernel has its vmlinux as the first debug file.
DebuggerView::DebuggerView(const Image& image) : state_(new State{image}) {
    State& state = *state_;
    for (const std::string& path : image.debug_files()) {
        if (Image::is_elf(path)) state.opened.emplace_back(path);
    }
    const auto* own = dynamic_cast<const ElfImage*>(&image);
    const ElfFile* elf = own != nullptr ? &own->elf() : state.opened.empty() ? nullptr : &state.opened.front();
    if (elf == nullptr || elf->is_relocatable() || elf->sections().empty()) return;
    state.elf = elf;
    state.eh_frame.reset(dwarf_getcfi_elf(elf->handle()));
    if (state.eh_frame) state.tables.push_back(state.eh_frame.get());
    if (own != nullptr) state.read_debug_frame(*elf);
    for (const ElfFile& file : state.opened) state.read_debug_frame(file);
}

DebuggerView::~DebuggerView() = default;

Bytes DebuggerView::elf_bytes() const { return state_->elf != nullptr ? state_->elf->bytes() : Bytes(); }

std::string DebuggerView::elf_path() const {
    return state_->elf != nullptr && Image::is_elf(state_->elf->path()) ? state_->elf->path() : "";
}

uint64_t DebuggerView::dynamic_section() const {
    const ElfSection* section = state_->elf != nullptr ? state_->elf->section(".dynamic") : nullptr;
    return section != nullptr ? section->header.sh_addr : 0;
}

bool DebuggerView::is_in_plt(uint64_t address) const {
    const ElfSection* section = state_->elf != nullptr ? state_->elf->section(".plt") : nullptr;
    return section != nullptr && section->holds(address);
}

std::optional<UnwindRow> DebuggerView::unwind_row(uint64_t address) const {
    for (Dwarf_CFI* table : state_->tables) {
        Dwarf_Frame* frame = nullptr;
        if (dwarf_cfi_addrframe(table, address, &frame) != 0) continue;
        const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
        return row_of(frame);
    }
    return std::nullopt;
}

Bytes DebuggerView::constants_at(uint64_t address) const {
    const Image& image = state_->image;
    const Bytes bytes = image.code_at(address);
    const auto up_to = [&](uint64_t end) { return bytes.first(std::min<uint64_t>(bytes.size(), end - address)); };
    if (state_->elf == nullptr) {
        // Between functions there may be data, as it was at some other time.
        const Symbol* symbol = image.symbol_at(address);
        return symbol != nullptr ? up_to(symbol->address + symbol->size) : image.symbols().empty() ? bytes : Bytes();
    }
    for (const ElfSection& section : state_->elf->sections()) {
        const uint64_t flags = section.header.sh_flags;
        if ((flags & SHF_ALLOC) == 0 || (flags & SHF_TLS) != 0 || !section.holds(address)) continue;
        // A kernel relocates and patches its own read-only data.
        const bool is_kernel = address >> 63 != 0;
        const bool is_constant = section.is_code() || ((flags & SHF_WRITE) == 0 && !is_kernel);
        return is_constant ? up_to(section.header.sh_addr + section.header.sh_size) : Bytes();
    }
    return {};
}

}  // namespace cstrace::disasm
