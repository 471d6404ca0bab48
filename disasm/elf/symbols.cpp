#include "disasm/elf/symbols.h"

#include <algorithm>
#include <tuple>

#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {
namespace {

// "$x", "$d", "$a" or "$t", with an optional suffix after a dot.
bool is_mapping_symbol(std::string_view name) {
    return name.size() >= 2 && name[0] == '$' && (name.size() == 2 || name[2] == '.');
}

std::optional<Isa> isa_of_mapping_symbol(std::string_view name) {
    switch (name[1]) {
    case 'x': return Isa::a64;
    case 'a': return Isa::a32;
    case 't': return Isa::t32;
    default: return std::nullopt;
    }
}

// Adds the bounds of the code sections, since a segment may hold constants too, and keeps the marks that change
// something.
std::vector<CodeMark> complete_marks(std::vector<CodeMark> marks, const ElfFile& code) {
    // Where several marks have one address, the last wins: code after data.
    std::ranges::sort(marks, {}, [](const CodeMark& mark) { return std::pair(mark.address, mark.isa); });
    const Isa usual = !code.is_aarch32() ? Isa::a64 : (code.header().e_entry & 1) != 0 ? Isa::t32 : Isa::a32;
    std::vector<CodeMark> bounds{{0, code.sections().empty() ? std::optional(usual) : std::nullopt}};
    for (const ElfSection& section : code.sections()) {
        if (section.is_code()) bounds.push_back({section.header.sh_addr + section.header.sh_size, std::nullopt});
    }
    for (const ElfSection& section : code.sections()) {
        if (section.is_code() && section.header.sh_size != 0) bounds.push_back({section.header.sh_addr, usual});
    }
    marks.insert(marks.begin(), bounds.begin(), bounds.end());
    std::ranges::stable_sort(marks, {}, &CodeMark::address);

    std::vector<CodeMark> kept;
    for (const CodeMark& mark : marks) {
        if (!kept.empty() && kept.back().address == mark.address) kept.pop_back();
        if (kept.empty() || kept.back().isa != mark.isa) kept.push_back(mark);
    }
    return kept;
}

}  // namespace

bool is_better_alias(const SymbolCandidate& first, const SymbolCandidate& second) {
    const auto rank = [](const SymbolCandidate& one) {
        const std::string_view name = one.symbol.name;
        const size_t underscores = name.starts_with("_Z") ? 0 : name.find_first_not_of('_');
        return std::tuple(one.symbol.size == 0, !one.is_function, underscores, one.is_local, name.size(), name);
    };
    return rank(first) < rank(second);
}

std::vector<Symbol> disjoint_symbols(std::vector<SymbolCandidate> candidates) {
    std::ranges::sort(candidates, [](const SymbolCandidate& first, const SymbolCandidate& second) {
        const uint64_t address = first.symbol.address;
        return address != second.symbol.address ? address < second.symbol.address : is_better_alias(first, second);
    });
    std::vector<Symbol> kept;
    kept.reserve(candidates.size());
    uint64_t sized_end = 0;  // of the functions so far that gave their size
    for (const SymbolCandidate& candidate : candidates) {
        Symbol symbol = candidate.symbol;
        if (!kept.empty() && kept.back().address == symbol.address) continue;
        if (symbol.size != 0) {
            // An entry point within a function takes over the rest of it.
            sized_end = std::max(sized_end, symbol.address + std::min(symbol.size, candidate.limit - symbol.address));
            symbol.size = sized_end - symbol.address;
        } else if (symbol.address < sized_end) {
            continue;  // a label
        } else {
            symbol.size = candidate.limit - symbol.address;
        }
        if (!kept.empty()) kept.back().size = std::min(kept.back().size, symbol.address - kept.back().address);
        kept.push_back(symbol);
    }
    return kept;
}

void read_symbols(const ElfFile& code, const ElfFile& named, Symbols& symbols) {
    const ElfSymbolTable table = named.symbol_table();
    std::vector<SymbolCandidate> candidates;
    std::vector<CodeMark> mapping_marks;
    std::vector<CodeMark> function_marks;
    for (size_t index = 1; index < table.size(); ++index) {
        const ElfSymbol symbol = table[index];
        if (symbol.section == nullptr || !symbol.section->is_code() || symbol.name.empty()) continue;
        const bool is_function = symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC;
        const uint64_t thumb = is_function && code.is_aarch32() ? symbol.value & 1 : 0;
        const uint64_t address = symbol.value - thumb;
        if (!symbol.section->holds(address)) continue;
        if (is_mapping_symbol(symbol.name)) {
            mapping_marks.push_back({address, isa_of_mapping_symbol(symbol.name)});
        } else if (is_function || (symbol.type == STT_NOTYPE && !symbol.name.starts_with(".L"))) {
            const uint64_t limit = symbol.section->header.sh_addr + symbol.section->header.sh_size;
            candidates.push_back(
                {{address, symbol.size, symbol.name}, limit, is_function, symbol.binding == STB_LOCAL});
            if (is_function && code.is_aarch32()) function_marks.push_back({address, thumb != 0 ? Isa::t32 : Isa::a32});
        }
    }
    if (code.is_arm()) add_plt_symbols(code, candidates, symbols.made_names);
    symbols.functions = disjoint_symbols(std::move(candidates));
    symbols.marks = complete_marks(std::move(mapping_marks.empty() ? function_marks : mapping_marks), code);
}

}  // namespace cstrace::disasm
