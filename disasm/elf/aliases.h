// Finds the functions that a compiler or linker has folded into one body. For disasm/ only.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

class ElfFile;

// The function symbols that share their address with another, apart from the variants of a constructor or destructor.
class FunctionAliases {
public:
    explicit FunctionAliases(const ElfFile& file);

    bool is_shared(uint64_t address) const { return addresses_.contains(address); }
    bool empty() const { return addresses_.empty(); }
    // `name` is as DWARF has it: mangled, or for a function that is local to its file, bare.
    std::vector<Symbol> named(std::string_view name) const;

private:
    std::set<uint64_t> addresses_;
    std::multimap<std::string, Symbol, std::less<>> by_name_;
};

// Whether `symbol` is that of the function that DWARF calls `name`, or of one of its clones.
bool is_symbol_of(std::string_view symbol, std::string_view name);

}  // namespace cstrace::disasm
