#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cstrace::disasm {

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

std::string demangle(std::string_view name);

// Code with its symbols and source lines. Addresses are those that objdump shows for the file.
//
// Symbols and lines are read on first use. segments() and code_at() may be called from any thread, the rest from one.
class Image {
public:
    // Throws unless `path` is an ELF file.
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

    // From `address` to the end of its segment; empty if there is none.
    Bytes code_at(uint64_t address) const;
    const Symbol* symbol_at(uint64_t address) const;
};

}  // namespace cstrace::disasm
