#include "disasm/elf/aliases.h"

#include <algorithm>

#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {
namespace {

std::string_view without_suffix(std::string_view symbol) { return symbol.substr(0, symbol.find('.')); }

// "_ZN12_GLOBAL__N_15parseEi" gives "parse".
std::string bare_name(std::string_view symbol) {
    std::string name = demangle(without_suffix(symbol));
    name.resize(std::min(name.size(), name.rfind('(')));
    const size_t scope = name.rfind("::");
    return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace

bool is_symbol_of(std::string_view symbol, std::string_view name) {
    return without_suffix(symbol) == name || bare_name(symbol) == name;
}

FunctionAliases::FunctionAliases(const ElfFile& file) {
    const ElfSymbolTable table = file.symbol_table();
    std::vector<Symbol> all;
    for (size_t index = 1; index < table.size(); ++index) {
        const ElfSymbol symbol = table[index];
        if (symbol.type != STT_FUNC || symbol.section == nullptr || symbol.size == 0) continue;
        all.push_back({symbol.value & ~uint64_t{1}, symbol.size, symbol.name});
    }
    std::ranges::stable_sort(all, {}, &Symbol::address);
    for (auto first = all.begin(), end = first; first != all.end(); first = end) {
        end = std::find_if(first, all.end(), [&](const Symbol& one) { return one.address != first->address; });
        // One name twice means two static functions. Two names that demangle alike are variants of one function.
        const auto is_another = [&](const Symbol& one) {
            return one.name == first->name ||
                   demangle(without_suffix(one.name)) != demangle(without_suffix(first->name));
        };
        if (std::none_of(first + 1, end, is_another)) continue;
        addresses_.insert(first->address);
        for (auto symbol = first; symbol != end; ++symbol) {
            by_name_.emplace(without_suffix(symbol->name), *symbol);
            if (symbol->name.starts_with("_Z")) by_name_.emplace(bare_name(symbol->name), *symbol);
        }
    }
}

std::vector<Symbol> FunctionAliases::named(std::string_view name) const {
    std::vector<Symbol> found;
    for (auto [entry, end] = by_name_.equal_range(name); entry != end; ++entry) {
        if (std::ranges::count(found, entry->second.address, &Symbol::address) == 0) found.push_back(entry->second);
    }
    return found;
}

}  // namespace cstrace::disasm
