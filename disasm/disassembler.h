#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "disasm/branch.h"

namespace cstrace::disasm {

struct InstructionText {
    std::string mnemonic;            // ".inst" for an instruction that is not known; its word is then the operand
    std::string operands;            // those of a direct branch end with its target, as "0x1054"
    unsigned size = 0;               // 0 if the bytes end before the instruction does
    uint32_t word = 0;               // a 32-bit T32 instruction has its first halfword on top
    std::optional<uint64_t> target;  // of a direct branch, for the caller to name

    // The mnemonic, padded to eight columns, and the operands.
    std::string text() const;
};

// Turns instructions into text. Not thread-safe.
class Disassembler {
public:
    Disassembler();
    ~Disassembler();

    // The instruction at the start of `code`. T32 instructions show the condition of an IT block only if they are
    // asked for in order, from the IT instruction on.
    InstructionText disassemble(Isa isa, Bytes code, uint64_t address);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::disasm
