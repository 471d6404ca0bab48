// Addresses and gaps as the reports show them. The text is safe to print.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "decode/events.h"

namespace cstrace::report {

// "main", "main+0x1c", or empty where no symbol covers the address.
std::string symbol_and_offset(const disasm::Image& image, uint64_t address);

// The same for many addresses, demangling each name once. The images must outlive this.
class SymbolNamer {
public:
    std::string symbol_and_offset(const disasm::Image& image, uint64_t address);

private:
    std::map<const disasm::Symbol*, std::string> names_;
};

// As symbol_and_offset(), or else "libc.so.6+0x27780". `image` may be null.
std::string place_name(std::string_view path, const disasm::Image* image, uint64_t address);
std::string place_name(const decode::Location& location);
// "parser.c:120", or empty.
std::string line_name(const disasm::Image* image, uint64_t address);

// "missing-code: /lib/libc.so.6"
std::string gap_name(const decode::Gap& gap);

}  // namespace cstrace::report
