#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "disasm/branch.h"

namespace cstrace::disasm {

class DebugInfo;

struct Segment {
    uint64_t address = 0;
    uint64_t file_offset = 0;
    Bytes bytes;
    bool executable = false;
};

// A function. One name stands for all its aliases; a PLT stub is "NAME@plt".
struct Symbol {
    uint64_t address = 0;  // without the Thumb bit
    uint64_t size = 0;
    std::string_view name;  // as in the file: see demangle()
};

struct SourceLine {
    std::string_view file;  // joined to the compilation directory
    uint32_t line = 0;
};

// From `address` up to the next mark, the bytes are instructions of one set, or data.
struct CodeMark {
    uint64_t address = 0;
    std::optional<Isa> isa;  // nothing for data
};

// A name that is not mangled comes back as it is. A suffix such as "@plt" is kept.
std::string demangle(std::string_view name);

// Code with its symbols and source lines. Addresses are those that objdump shows for the file.
//
// Symbols and lines are read on first use. segments() and code_at() may be called from any thread, the rest from one.
class Image {
public:
    // Throws unless `path` is an ELF file for Arm. Its separate debug file is looked for beside it.
    static std::shared_ptr<Image> open_elf(const std::string& path);
    // Part of any file, as bare code that lies at `address`. With no length, to the end of the file.
    static std::shared_ptr<Image> open_dump(const std::string& path, uint64_t address, uint64_t offset,
                                            std::optional<uint64_t> length);
    static bool is_elf(const std::string& path);

    virtual ~Image() = default;

    virtual const std::string& file() const = 0;            // where it was read from on this machine
    virtual const std::string& build_id() const = 0;        // lower-case hex; empty if there is none
    virtual std::span<const Segment> segments() const = 0;  // the loadable ones, by address
    virtual std::span<const Symbol> symbols() const = 0;    // by address, not overlapping
    virtual std::optional<SourceLine> line_at(uint64_t address) const = 0;

    // False only if SearchPaths::any_machine let it in. Its code then cannot be disassembled.
    virtual bool is_arm() const { return true; }
    // By address, from mapping symbols or else from the Thumb bits of functions. With none, everything is A64.
    virtual std::span<const CodeMark> marks() const { return {}; }
    // A section that is loaded with the code, such as ".eh_frame".
    virtual std::optional<Segment> section(std::string_view /*name*/) const { return std::nullopt; }
    // Null if there is no DWARF, or it cannot be read; debug_problem() then tells which.
    virtual const DebugInfo* debug_info() const { return nullptr; }
    virtual std::string debug_problem() const { return {}; }
    // The other files that symbols and lines come from: a separate debug file, then a dwz common file.
    virtual std::vector<std::string> debug_files() const { return {}; }

    // From `address` to the end of its segment; empty if there is none.
    Bytes code_at(uint64_t address) const;
    const Symbol* symbol_at(uint64_t address) const;
    // Stands in for a build ID: 64-bit FNV-1a of the executable segments, taken a word at a time, in hex.
    std::string code_hash() const;
};

}  // namespace cstrace::disasm
