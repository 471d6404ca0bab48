// A kernel module has no addresses until it is loaded. This lays out and relocates its code as Linux does.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {
namespace {

constexpr uint64_t largest_module = uint64_t{1} << 28;

bool stays_loaded(const ElfSection& section) { return section.is_code() && !section.name.starts_with(".init"); }

// How wide the offset is in a branch with this relocation, and at which bit it starts.
std::pair<int, int> branch_field(uint32_t type) {
    switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: return {26, 0};
    case R_AARCH64_CONDBR19: return {19, 5};
    case R_AARCH64_TSTBR14: return {14, 5};
    default: return {0, 0};
    }
}

// The arm64 loader makes room for a veneer to each symbol that a section calls outside itself, and for one more.
uint64_t veneer_bytes(const ElfFile& file) {
    constexpr uint64_t veneer_size = 12;
    const ElfSymbolTable symbols = file.symbol_table();
    uint64_t veneers = 1;
    for (const ElfSection& section : file.sections()) {
        const ElfSection* code = file.section_at(section.header.sh_info);
        if (code == nullptr || !stays_loaded(*code)) continue;
        std::set<uint32_t> seen;
        for (const ElfRelocation& relocation : file.relocations(section)) {
            if (branch_field(relocation.type).first != 26 || symbols[relocation.symbol].section == code) continue;
            if (relocation.addend != 0 || seen.insert(relocation.symbol).second) ++veneers;
        }
    }
    return veneers * veneer_size;
}

// A call into the kernel or another module goes to `elsewhere`, since only the running kernel knew its target.
// Left alone it would be a branch to itself, which a decoder would follow with no sign of trouble.
void relocate_branches(const ElfFile& file, const ElfSection& relocations, const ElfSection& code, uint64_t elsewhere,
                       std::vector<uint8_t>& text) {
    const ElfSymbolTable symbols = file.symbol_table();
    for (const ElfRelocation& relocation : file.relocations(relocations)) {
        const auto [width, low] = branch_field(relocation.type);
        const uint64_t place = code.header.sh_addr + relocation.offset;
        if (width == 0 || place >= text.size() || text.size() - place < 4) continue;
        const ElfSymbol symbol = symbols[relocation.symbol];
        const bool here = symbol.section != nullptr && stays_loaded(*symbol.section);
        const uint64_t target = here ? symbol.value + relocation.addend.value_or(0) : elsewhere;
        const uint32_t mask = ((1U << width) - 1) << low;
        const uint32_t word = (load<uint32_t>(&text[place]) & ~mask) | (((target - place) >> 2 << low) & mask);
        std::memcpy(&text[place], &word, sizeof word);
    }
}

void relocate_debug_section(const ElfFile& file, const ElfSection& relocations, const ElfSection& target) {
    const ElfSymbolTable symbols = file.symbol_table();
    const Bytes bytes = file.contents(&target);
    for (const ElfRelocation& relocation : file.relocations(relocations)) {
        const bool narrow = relocation.type == (file.is_aarch32() ? R_ARM_ABS32 : R_AARCH64_ABS32);
        const size_t size = narrow ? 4 : relocation.type == R_AARCH64_ABS64 ? 8 : 0;
        if (size == 0 || bytes.size() < size || relocation.offset > bytes.size() - size) continue;
        auto* place = const_cast<uint8_t*>(&bytes[relocation.offset]);
        const uint64_t value = symbols[relocation.symbol].value + relocation.addend.value_or(load<uint32_t>(place));
        std::memcpy(place, &value, size);
    }
}

}  // namespace

void ElfFile::load_module() {
    constexpr uint64_t cache_line = 64;
    constexpr uint64_t ftrace_veneers = 24;
    uint64_t end = 0;
    std::optional<uint64_t> first_code;
    const auto place = [&](ElfSection& section) {
        uint64_t size = section.header.sh_size;
        uint64_t alignment = std::max<uint64_t>(section.header.sh_addralign, 1);
        const bool veneers = section.name == ".plt" || section.name == ".text.ftrace_trampoline";
        if (veneers && !is_aarch32()) {
            size = section.name == ".plt" ? veneer_bytes(*this) : ftrace_veneers;
            alignment = section.name == ".plt" ? cache_line : 4;
        }
        if (size > largest_module || alignment > largest_module || end > largest_module) {
            fail("{} is damaged: section {} is too large", path_, section.name);
        }
        const uint64_t start = (end + alignment - 1) / alignment * alignment;
        end = start + size;
        // Addresses count from the first real code, so that those in .text are the ones objdump shows.
        if (!first_code && !veneers && size != 0) first_code = start;
        section.header.sh_addr = start - first_code.value_or(start);
        if (veneers) section.header.sh_size = 0;
    };
    for (ElfSection& section : sections_) {
        if (stays_loaded(section)) place(section);
    }
    module_offset_ = first_code.value_or(end);
    module_text_.resize(end - module_offset_);

    // Start-up code is loaded apart and then freed. It gets addresses only to keep its symbols and lines out of the
    // way.
    end += cache_line;
    for (ElfSection& section : sections_) {
        if (section.is_code() && !stays_loaded(section)) place(section);
    }

    for (const ElfSection& section : sections_) {
        const Bytes bytes = stays_loaded(section) ? contents(&section) : Bytes();
        if (bytes.empty() || bytes.size() != section.header.sh_size) continue;
        std::ranges::copy(bytes, module_text_.begin() + static_cast<ptrdiff_t>(section.header.sh_addr));
    }
    for (const ElfSection& section : sections_) {
        const ElfSection* target = section_at(section.header.sh_info);
        if (target == nullptr || (section.header.sh_type != SHT_RELA && section.header.sh_type != SHT_REL)) continue;
        const uint64_t beyond_text = (module_text_.size() + 3) / 4 * 4;
        if (stays_loaded(*target)) relocate_branches(*this, section, *target, beyond_text, module_text_);
        if (target->name.starts_with(".debug_")) relocate_debug_section(*this, section, *target);
    }
    if (!module_text_.empty()) segments_.push_back({.bytes = module_text_, .executable = true});
}

}  // namespace cstrace::disasm
