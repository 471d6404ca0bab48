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

    // Units with code. Where several describe one copy of a template or an inline function, only the first keeps it.
    size_t unit_count() const;
    // Read anew each time, so that a walk over all units holds only one. Throws if the table is damaged.
    LineTable lines(size_t unit) const;
    // Those declared in a file that is `wanted`. An inlined copy comes after the copy that holds it.
    std::vector<FunctionCopy> functions(size_t unit, const std::function<bool(std::string_view)>& wanted) const;

    // Empty if there is none.
    std::string common_file() const;
    // Why some of the information is out of reach; empty if none is.
    std::string problem() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::disasm
