#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "disasm/dwarf/line_table.h"
#include "disasm/image.h"

namespace cstrace::disasm {

class ElfFile;

struct AddressRange {
    uint64_t start = 0;
    uint64_t end = 0;  // exclusive
};

// One copy of a function of the source: compiled by itself, with any cold part, or inlined into another.
struct FunctionCopy {
    std::string_view name;  // mangled, if DWARF has that; may be empty
    SourceLine declared;
    uint64_t entry = 0;
    std::vector<AddressRange> ranges;
    bool inlined = false;
    uint32_t call_line = 0;  // of an inlined copy, in the function that it was inlined into
    uint32_t root = 0;       // the same for a copy compiled by itself and for all that were inlined into it
};

struct UnitFunctions {
    std::vector<FunctionCopy> copies;  // an inlined copy comes after the copy that holds it
    bool by_gcc = false;
    bool optimised = false;  // as far as DWARF tells
};

// The DWARF of one binary. A compilation unit is read when it is first needed. Not thread-safe.
class DebugInfo {
public:
    // Finds the file that dwz moved shared entries to, from its path and build ID. May return null.
    using FindCommonFile = std::function<std::shared_ptr<const ElfFile>(const std::string&, const std::string&)>;

    // Throws if the DWARF cannot be read.
    DebugInfo(std::shared_ptr<const ElfFile> file, const FindCommonFile& find_common_file);
    ~DebugInfo();
    static bool is_in(const ElfFile& file);

    // Nothing where there is no line, or its table is damaged.
    std::optional<SourceLine> line_at(uint64_t address) const;

    // Whether any unit describes code that is in the binary.
    bool describes_code() const;
    size_t unit_count() const;
    // Read anew each time, so that a walk over all units holds only one. Throws if the table is damaged.
    //
    // Where several sequences describe the same code, as for a template that two units used, only the first is in a
    // table. The others go to `on_folded` if they are at an address that is_folded().
    LineTable lines(size_t unit, const std::function<void(std::span<const LineRow>)>& on_folded = {}) const;
    // Those declared in a file that is `wanted`, and any that were inlined straight into one of those. A function that
    // was folded into another is given that one's code.
    UnitFunctions functions(size_t unit, const std::function<bool(std::string_view)>& wanted) const;

    // Whether the symbols of several functions are at `address`.
    bool is_folded(uint64_t address) const;
    // The function that the source calls with the call or jump in `instruction`. Empty if DWARF does not say, as in
    // unoptimised code.
    std::string_view callee_at(AddressRange instruction) const;
    // The names, without their folders, of the sources that the symbol table says were linked in.
    std::vector<std::string_view> linked_sources() const;

    // Empty if there is none.
    std::string common_file() const;
    // Why some of the information that has been asked for is out of reach; empty if none is.
    std::string problem() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::disasm
