// DWARF line tables, versions 2 to 5.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cstrace::disasm {

struct LineRow {
    uint64_t address = 0;
    uint32_t size = 0;  // 0 where the next row has the same address: a statement with no code of its own
    uint32_t line = 0;  // 0 for code that belongs to no line
    uint32_t file = 0;  // index into LineTable::files
    uint32_t column = 0;
    uint32_t discriminator = 0;
    bool is_statement = false;
    bool ends_prologue = false;
};

struct LineTable {
    std::vector<std::string> files;  // joined to the compilation directory, and normalised
    std::vector<LineRow> rows;       // by address
};

struct LineSections {
    Bytes lines;
    Bytes line_strings;
    Bytes strings;
};

// Is given the rows of one sequence, which are never none.
using SequenceFilter = std::function<bool(std::span<const LineRow>)>;

// Reads the table at `offset`, with the sequences that `keeps` accepts; with no such function, it
// reads only the files. Throws if the table is damaged.
//
// libdw has a reader too, but it sorts all rows together. Linkers leave the rows of discarded functions at address 0,
// from where they reach into the real code of a position-independent program, and once sorted they cannot be told
// apart.
LineTable read_line_table(const LineSections& sections, uint64_t offset, std::string_view compilation_directory,
                          const SequenceFilter& keeps);

}  // namespace cstrace::disasm
