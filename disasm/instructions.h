// Reads instructions from code without running it, in all three instruction sets.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "disasm/branch.h"
#include "disasm/image.h"

namespace cstrace::disasm {

struct Instruction {
    static constexpr uint8_t always = 14;  // the condition code AL

    uint64_t address = 0;
    uint32_t word = 0;  // a 32-bit T32 instruction has its first halfword on top
    uint8_t size = 0;
    Isa isa = Isa::a64;
    uint8_t predicate = always;  // the condition code of an A32 instruction, or of a T32 one in an IT block
    Branch branch;

    uint64_t end() const { return address + size; }
};

// The size is 0 if `code` ends first. An IT block cannot be seen from here: see instructions_in().
Instruction read_instruction(Isa isa, Bytes code, uint64_t address);

// The instructions that start in [start, end), without the data among them. Branches in IT blocks are conditional.
std::vector<Instruction> instructions_in(const Image& image, uint64_t start, uint64_t end);

// Nothing if `address` is marked as data.
std::optional<Isa> isa_at(const Image& image, uint64_t address);

}  // namespace cstrace::disasm
