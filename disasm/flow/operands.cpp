#include "disasm/flow/operands.h"

#include <bit>

#include "disasm/condition.h"

namespace cstrace::disasm {
namespace {

constexpr bool is_a64_memory_access(uint32_t word) { return (word & 0x0a000000) == 0x08000000; }
constexpr bool is_a64_literal_load(uint32_t word) { return (word & 0x3b000000) == 0x18000000; }
constexpr bool is_a64_single_access(uint32_t word) { return (word & 0x3a000000) == 0x38000000; }
constexpr bool is_a64_atomic(uint32_t word) { return (word & 0x3f200c00) == 0x38200000; }

bool is_a64_load(uint32_t word) {
    const bool is_vector = bit_field(word, 26, 1) != 0;
    if (is_a64_literal_load(word) || is_a64_atomic(word)) return true;
    return bit_field(word, 22, is_a64_single_access(word) && !is_vector ? 2 : 1) != 0;
}

bool access_writes_register(uint32_t word, unsigned number) {
    const bool is_vector = bit_field(word, 26, 1) != 0;
    const bool loads = is_a64_load(word) && !is_vector;
    if (loads && a64::rd(word) == number) return true;
    if (is_a64_literal_load(word)) return false;
    if (is_a64_single_access(word)) return (word & 0x01200400) == 0x00000400 && a64::rn(word) == number;  // writeback
    const bool is_pair = (word & 0x3a000000) == 0x28000000;
    if (!is_pair && !is_vector) return a64::rm(word) == number;  // the status of a store-exclusive
    return (loads && bit_field(word, 10, 5) == number) || (bit_field(word, 23, 1) != 0 && a64::rn(word) == number);
}

std::optional<ConditionTest> a64_test(const Instruction& instruction) {
    using Subject = ConditionTest::Subject;
    const uint32_t word = instruction.word;
    const auto test = [](Subject subject, auto code) { return ConditionTest{subject, static_cast<uint8_t>(code)}; };
    if (const auto condition = a64::branchless_condition(word)) return test(Subject::flags, *condition);
    if (!instruction.branch.conditional) return std::nullopt;
    if ((word & 0xff000000) == 0x54000000) return test(Subject::flags, bit_field(word, 0, 4));
    if ((word & 0x7e000000) == 0x36000000) return test(Subject::bit, bit_field(word, 24, 1));
    if ((word & 0x7e000000) == 0x34000000) return test(Subject::zero, bit_field(word, 24, 1));
    return test(Subject::zero, 2 + bit_field(word, 21, 3));  // CB<cc>, whose pairs of codes are not inverses
}

bool is_aarch32_store(const Instruction& instruction) {
    const uint32_t word = instruction.word;
    if (instruction.size == 2) {
        const bool by_register = (word & 0xf800) == 0x5000 && bit_field(word, 9, 2) != 3;
        return by_register || (word & 0xe800) == 0x6000 || (word & 0xf800) == 0x8000 || (word & 0xf800) == 0xc000;
    }
    if (bit_field(word, 16, 4) == 13) return false;
    if (instruction.isa == Isa::t32) return (word & 0xff100000) == 0xf8000000 || (word & 0xfe100000) == 0xe8000000;
    return (word & 0x0e100000) == 0x04000000 || (word & 0x0e100010) == 0x06000000 ||
           (word & 0x0e100000) == 0x08000000 || (word & 0x0e1000b0) == 0x000000b0;
}

}  // namespace

std::optional<ConditionTest> test_of(const Instruction& instruction) {
    if (instruction.isa == Isa::a64) return a64_test(instruction);
    if (instruction.predicate != Instruction::always) return ConditionTest{.code = instruction.predicate};
    if (!instruction.branch.conditional) return std::nullopt;
    const uint32_t word = instruction.word;
    if (instruction.size == 2 && (word & 0xf000) == 0xb000)
        return ConditionTest{ConditionTest::Subject::zero, static_cast<uint8_t>(bit_field(word, 11, 1))};
    return ConditionTest{.code = static_cast<uint8_t>(bit_field(word, instruction.size == 2 ? 8 : 22, 4))};
}

bool sets_flags(const Instruction& instruction) {
    const uint32_t word = instruction.word;
    if (instruction.isa == Isa::a64) {
        const bool adds = (word & 0x3f000000) == 0x31000000 || (word & 0x3f000000) == 0x2b000000;
        const bool ands = (word & 0x7f800000) == 0x72000000 || (word & 0x7f000000) == 0x6a000000;
        const bool adcs_or_ccmp = (word & 0x3fa00000) == 0x3a000000;
        const bool fcmp_or_fccmp = (word & 0xff203c00) == 0x1e202000 || (word & 0xff200c00) == 0x1e200400;
        return adds || ands || adcs_or_ccmp || fcmp_or_fccmp;
    }
    if (instruction.size == 2) {  // CMP, CMN and TST
        return (word & 0xf800) == 0x2800 || (word & 0xff80) == 0x4280 || (word & 0xffc0) == 0x4200 ||
               (word & 0xff00) == 0x4500;
    }
    if ((word & 0x0fffffff) == 0x0ef1fa10) return true;  // VMRS APSR_nzcv
    if (instruction.isa == Isa::t32) return (word & 0xfa108000) == 0xf0100000 || (word & 0xfe100000) == 0xea100000;
    return (word & 0x0c100000) == 0x00100000 && (word & 0x02000090) != 0x00000090 && word >> 28 != 15;
}

std::optional<uint32_t> compared_constant(const Instruction& instruction) {
    const uint32_t word = instruction.word;
    if (instruction.isa == Isa::a64 && (word & 0x7fc00000) == 0x71000000) return bit_field(word, 10, 12);
    if (instruction.isa == Isa::a32 && (word & 0x0ff00000) == 0x03500000)
        return std::rotr(bit_field(word, 0, 8), static_cast<int>(2 * bit_field(word, 8, 4)));
    if (instruction.isa == Isa::t32 && ((word & 0xfffff800) == 0x2800 || (word & 0xfff0ff00) == 0xf1b00f00))
        return bit_field(word, 0, 8);
    return std::nullopt;
}

bool has_side_effect(const Instruction& instruction) {
    if (instruction.branch.is_branch()) return true;
    if (instruction.isa != Isa::a64) return is_aarch32_store(instruction);
    const uint32_t word = instruction.word;
    return is_a64_memory_access(word) && (is_a64_atomic(word) || !is_a64_load(word)) && a64::rn(word) != 31;
}

bool a64::writes_register(const Instruction& instruction, unsigned number) {
    const uint32_t word = instruction.word;
    if (instruction.branch.flow == Flow::call) return number <= 1 || number == 30;
    if (is_a64_memory_access(word)) return access_writes_register(word, number);
    if (rd(word) != number) return false;
    const bool with_immediate = (word & 0x1c000000) == 0x10000000;
    const bool with_registers = (word & 0x0e000000) == 0x0a000000 && (word & 0x1fe00000) != 0x1a400000;  // not CCMP
    const unsigned conversion = bit_field(word, 16, 3);  // SCVTF, UCVTF and one FMOV go to a vector register
    const bool from_float = (word & 0x5f20fc00) == 0x1e200000 && conversion != 2 && conversion != 3 && conversion != 7;
    const bool from_vector = (word & 0xbfe0ec00) == 0x0e002c00;  // SMOV, UMOV
    return with_immediate || with_registers || from_float || from_vector || (word & 0xfff00000) == 0xd5300000;  // MRS
}

std::optional<unsigned> a64::copied_register(uint32_t word) {
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) return rm(word);
    // AND with a mask, SBFM and UBFM, when they keep the low 8, 16 or 32 bits.
    const uint32_t operation = word & 0x7fbf0000;
    const uint32_t top_bit = bit_field(word, 10, 6);
    const bool extends = operation == 0x12000000 || operation == 0x13000000 || operation == 0x53000000;
    if (extends && (top_bit == 7 || top_bit == 15 || top_bit == 31)) return rn(word);
    return std::nullopt;
}

}  // namespace cstrace::disasm
