// What an instruction reads and writes, as far as following a value or a condition back to its source needs.
#pragma once

#include <cstdint>
#include <optional>

#include "disasm/instructions.h"

namespace cstrace::disasm {

constexpr uint32_t bit_field(uint32_t word, int low, int width) { return (word >> low) & ((1U << width) - 1); }

constexpr int64_t sign_extended(uint64_t value, unsigned width) {
    return static_cast<int64_t>(value << (64 - width)) >> (64 - width);
}

// What a conditional instruction asks.
struct ConditionTest {
    enum class Subject : uint8_t { flags, zero, bit };  // as B.cond, CBZ and TBZ test

    Subject subject = Subject::flags;
    uint8_t code = 0;  // Arm's condition code; EQ for CBZ and TBZ, and NE for CBNZ and TBNZ

    ConditionTest inverse() const { return {subject, static_cast<uint8_t>(code ^ 1)}; }
    bool operator==(const ConditionTest&) const = default;
};

// Of a conditional branch, an A64 conditional select or compare, or a predicated AArch32 instruction.
std::optional<ConditionTest> test_of(const Instruction& instruction);
// In AArch32, only the comparisons and SUBS are known to.
bool sets_flags(const Instruction& instruction);
// The constant of a CMP or SUBS.
std::optional<uint32_t> compared_constant(const Instruction& instruction);
// A branch, a call, or a store to anywhere but the stack. A compiler does not run one unless the source does.
bool has_side_effect(const Instruction& instruction);

namespace a64 {

constexpr unsigned rd(uint32_t word) { return bit_field(word, 0, 5); }
constexpr unsigned rn(uint32_t word) { return bit_field(word, 5, 5); }
constexpr unsigned rm(uint32_t word) { return bit_field(word, 16, 5); }

// A call writes only its results and the link register. A compiler that uses any other register after a call knows
// that the callee leaves it alone.
bool writes_register(const Instruction& instruction, unsigned number);
// The source of a MOV between registers, or of an extension such as UXTB or `AND #0xff`.
std::optional<unsigned> copied_register(uint32_t word);
// CSET and CSETM.
constexpr bool is_conditional_set(uint32_t word) {
    return (word & 0x7fff0fe0) == 0x1a9f07e0 || (word & 0x7fff0fe0) == 0x5a9f03e0;
}

}  // namespace a64
}  // namespace cstrace::disasm
