// Linkers differ in the size and order of PLT stubs, so each is named after the GOT slot that its own code loads.
#include <fmt/format.h>

#include <bit>
#include <unordered_map>

#include "disasm/elf/elf_file.h"
#include "disasm/elf/symbols.h"

namespace cstrace::disasm {
namespace {

struct Stub {
    uint64_t address = 0;
    uint64_t slot = 0;
    uint64_t limit = 0;
};

// [bti c;] adrp x16, PAGE; ldr x17, [x16, OFFSET]
void find_a64_stubs(Bytes code, uint64_t start, std::vector<Stub>& stubs) {
    constexpr uint32_t bti_c = 0xd503245f;
    for (size_t at = 0; at + 8 <= code.size(); at += 4) {
        const auto adrp = load<uint32_t>(&code[at]);
        const auto ldr = load<uint32_t>(&code[at + 4]);
        if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) continue;
        const int64_t pages = int64_t{static_cast<int32_t>(adrp << 8) >> 13} * 4 + ((adrp >> 29) & 3);
        const uint64_t slot = ((start + at) & ~uint64_t{0xfff}) + pages * 0x1000 + ((ldr >> 10) & 0xfff) * 8;
        const bool guarded = at >= 4 && load<uint32_t>(&code[at - 4]) == bti_c;
        stubs.push_back({start + at - (guarded ? 4 : 0), slot, start + code.size()});
    }
}

// [bx pc; nop;] add ip, pc, #A; add ip, ip, #B...; ldr pc, [ip, #C]!
void find_a32_stubs(Bytes code, uint64_t start, std::vector<Stub>& stubs) {
    constexpr uint16_t bx_pc = 0x4778;
    const auto immediate = [](uint32_t word) { return std::rotr(word & 0xff, static_cast<int>((word >> 8) & 15) * 2); };
    Stub stub{.limit = start + code.size()};
    for (size_t at = 0; at + 4 <= code.size(); at += 4) {
        const auto word = load<uint32_t>(&code[at]);
        if ((word & 0xfffff000) == 0xe28fc000) {
            stub.address = start + at - (at >= 4 && load<uint16_t>(&code[at - 4]) == bx_pc ? 4 : 0);
            stub.slot = start + at + 8 + immediate(word);
        } else if ((word & 0xfffff000) == 0xe28cc000) {
            stub.slot += immediate(word);
        } else if ((word & 0xfffff000) == 0xe5bcf000 && stub.address != 0) {
            stubs.push_back({stub.address, static_cast<uint32_t>(stub.slot + (word & 0xfff)), stub.limit});
        }
    }
}

// The resolver of an indirect function shares its address with the function's own name.
std::string name_of_resolver(uint64_t resolver, const std::vector<SymbolCandidate>& candidates) {
    const SymbolCandidate* best = nullptr;
    for (const SymbolCandidate& candidate : candidates) {
        if (candidate.symbol.address != resolver) continue;
        if (best == nullptr || is_better_alias(candidate, *best)) best = &candidate;
    }
    return best != nullptr ? std::string(best->symbol.name) : fmt::format("*ABS*+{:#x}", resolver);
}

uint64_t word_at(const ElfFile& file, uint64_t address) {
    for (const Segment& segment : file.segments()) {
        const uint64_t offset = address - segment.address;
        if (offset < segment.bytes.size() && segment.bytes.size() - offset >= 4) {
            return load<uint32_t>(&segment.bytes[offset]);
        }
    }
    return 0;
}

}  // namespace

void add_plt_symbols(const ElfFile& code, std::vector<SymbolCandidate>& candidates, std::deque<std::string>& names) {
    if (code.is_relocatable()) return;
    std::vector<Stub> stubs;
    std::vector<SymbolCandidate> found;
    for (const ElfSection& section : code.sections()) {
        if (!section.is_code() || (section.name != ".plt" && section.name != ".iplt")) continue;
        const uint64_t start = section.header.sh_addr;
        (code.is_aarch32() ? find_a32_stubs : find_a64_stubs)(code.contents(&section), start, stubs);
        // The code that binds symbols lazily, if it comes before the first stub.
        found.push_back({{start, 0, section.name}, start + section.header.sh_size, false});
    }
    std::unordered_map<uint64_t, const Stub*> by_slot;
    for (const Stub& stub : stubs) by_slot[stub.slot] = &stub;

    // Most stubs have their relocation in the last section, which spares reading the far longer one before it.
    const size_t unrelocated = code.section(".plt") != nullptr && code.section(".dynamic") != nullptr ? 1 : 0;
    for (auto section = code.sections().rbegin(); section != code.sections().rend(); ++section) {
        if (by_slot.size() <= (code.is_aarch32() ? 0 : unrelocated)) break;
        if ((section->header.sh_flags & SHF_ALLOC) == 0) continue;
        const ElfSymbolTable table(code, code.section_at(section->header.sh_link));
        for (const ElfRelocation& relocation : code.relocations(*section)) {
            const auto entry = by_slot.find(relocation.offset);
            if (entry == by_slot.end()) continue;
            const uint64_t resolver = relocation.addend.value_or(word_at(code, relocation.offset)) & ~uint64_t{1};
            const std::string name = relocation.symbol != 0 ? std::string(table[relocation.symbol].name)
                                                            : name_of_resolver(resolver, candidates);
            found.push_back({{entry->second->address, 0, names.emplace_back(name + "@plt")}, entry->second->limit});
            by_slot.erase(entry);
        }
    }
    candidates.insert(candidates.end(), found.begin(), found.end());
}

}  // namespace cstrace::disasm
