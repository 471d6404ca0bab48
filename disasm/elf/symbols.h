// Turns symbol tables into functions that do not overlap. For this folder only.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

class ElfFile;

struct SymbolCandidate {
    Symbol symbol;       // its size may be 0
    uint64_t limit = 0;  // how far one with no size can reach
    bool is_function = true;
    bool is_local = false;
};

// Keeps the alias that a programmer would write, and lets a symbol with no size run up to the next.
std::vector<Symbol> disjoint_symbols(std::vector<SymbolCandidate> candidates);

struct Symbols {
    std::vector<Symbol> functions;
    std::vector<CodeMark> marks;
    std::deque<std::string> made_names;  // for PLT stubs; all other names point into the files
};

// `named` is `code` itself, or its debug file.
void read_symbols(const ElfFile& code, const ElfFile& named, Symbols& symbols);

// Adds "NAME@plt" for each stub in `code`. `candidates` name the resolvers of indirect functions.
void add_plt_symbols(const ElfFile& code, std::vector<SymbolCandidate>& candidates, std::deque<std::string>& names);

// Whether `first` is the better name for an address that both have.
bool is_better_alias(const SymbolCandidate& first, const SymbolCandidate& second);

}  // namespace cstrace::disasm
