// Instructions and source lines, as the listings show them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "disasm/disassembler.h"
#include "disasm/image.h"

namespace cstrace::report {

struct ShownInstruction {
    uint64_t address = 0;
    std::string text;  // "bl      0x754 <leaf>"
};

// The instructions from `start` up to `end`.
std::vector<ShownInstruction> show_instructions(disasm::Disassembler& disassembler, const disasm::Image& image,
                                                disasm::Isa isa, uint64_t start, uint64_t end);

inline bool same_line(const disasm::SourceLine& a, const disasm::SourceLine& b) {
    return a.line == b.line && a.file == b.file;
}

}  // namespace cstrace::report
