#include "disasm/instructions.h"

#include <algorithm>
#include <bit>

namespace cstrace::disasm {
namespace {

constexpr uint32_t bits(uint32_t word, int low, int width) { return (word >> low) & ((1U << width) - 1); }

// `offset` is signed and `width` bits wide. AArch32 addresses wrap at 4 GiB.
constexpr uint64_t offset_from(uint64_t pc, uint32_t offset, int width) {
    return static_cast<uint32_t>(pc + (static_cast<int32_t>(offset << (32 - width)) >> (32 - width)));
}

constexpr Branch indirect(Flow flow) { return {flow, true}; }

Branch classify_unconditional_a32(uint32_t word, uint64_t address) {
    if ((word & 0xfe000000) == 0xfa000000) {  // BLX to T32
        return {Flow::call, false, false,
                offset_from(address + 8, bits(word, 0, 24) << 2 | bits(word, 24, 1) << 1, 26)};
    }
    if ((word & 0xfe50ffff) == 0xf8100a00) return indirect(Flow::exception_return);  // RFE
    if ((word & 0xfffffff0) == 0xf57ff060) return {Flow::barrier};
    return {};
}

// Ignores the instruction's condition field.
Branch classify_a32_operation(uint32_t word, uint64_t address) {
    if ((word & 0x0e000000) == 0x0a000000) {
        const Flow flow = bits(word, 24, 1) != 0 ? Flow::call : Flow::jump;
        return {flow, false, false, offset_from(address + 8, bits(word, 0, 24) << 2, 26)};
    }
    if ((word & 0x0ffffff0) == 0x012fff30) return indirect(Flow::call);
    if ((word & 0x0fffffff) == 0x012fff1e || (word & 0x0fffffff) == 0x01a0f00e) return indirect(Flow::function_return);
    if ((word & 0x0fffffc0) == 0x012fff00 && bits(word, 4, 2) != 0) return indirect(Flow::jump);  // BX, BXJ
    if ((word & 0x0fffffff) == 0x0160006e) return indirect(Flow::exception_return);
    if ((word & 0x0ffffffe) == 0x0320f002) return {Flow::wait};

    const Flow load = bits(word, 16, 4) == 13 ? Flow::function_return : Flow::jump;
    if ((word & 0x0e108000) == 0x08108000) return indirect(bits(word, 22, 1) != 0 ? Flow::exception_return : load);
    if (bits(word, 12, 4) != 15) return {};
    if ((word & 0x0e500000) == 0x04100000 || (word & 0x0e500010) == 0x06100000) return indirect(load);
    const bool data_processing = (word & 0x0c000000) == 0 && (word & 0x02000090) != 0x00000090;
    const bool writes_no_register = (word & 0x01800000) == 0x01000000;  // comparisons, MSR, hints and their like
    if (!data_processing || writes_no_register) return {};
    return indirect(bits(word, 20, 1) != 0 ? Flow::exception_return : Flow::jump);
}

Branch classify_a32(uint32_t word, uint64_t address) {
    const uint32_t condition = word >> 28;
    if (condition == 15) return classify_unconditional_a32(word, address);
    Branch branch = classify_a32_operation(word, address);
    branch.conditional = branch.is_branch() && condition != 14;
    return branch;
}

Branch classify_narrow_t32(uint32_t half, uint64_t address) {
    const uint64_t pc = address + 4;
    if ((half & 0xf000) == 0xd000 && bits(half, 8, 4) < 14) {
        return {Flow::jump, false, true, offset_from(pc, bits(half, 0, 8) << 1, 9)};
    }
    if ((half & 0xf800) == 0xe000) return {Flow::jump, false, false, offset_from(pc, bits(half, 0, 11) << 1, 12)};
    if ((half & 0xf500) == 0xb100) {  // CBZ, CBNZ
        return {Flow::jump, false, true, pc + (bits(half, 9, 1) << 6 | bits(half, 3, 5) << 1)};
    }
    if (half == 0x4770 || half == 0x46f7 || (half & 0xff00) == 0xbd00) return indirect(Flow::function_return);
    if ((half & 0xff00) == 0x4700) return indirect((half & 0x80) != 0 ? Flow::call : Flow::jump);
    if ((half & 0xfd87) == 0x4487) return indirect(Flow::jump);  // ADD or MOV to the PC
    if (half == 0xbf20 || half == 0xbf30) return {Flow::wait};
    return {};
}

Branch classify_wide_t32(uint32_t word, uint64_t address) {
    const uint64_t pc = address + 4;
    const uint32_t sign = bits(word, 26, 1);
    const uint32_t j1 = bits(word, 13, 1);
    const uint32_t j2 = bits(word, 11, 1);
    if ((word & 0xf800d000) == 0xf0008000 && bits(word, 23, 3) != 7) {
        const uint32_t offset = sign << 20 | j2 << 19 | j1 << 18 | bits(word, 16, 6) << 12 | bits(word, 0, 11) << 1;
        return {Flow::jump, false, true, offset_from(pc, offset, 21)};
    }
    if ((word & 0xf8008000) == 0xf0008000 && (word & 0x5000) != 0) {
        const bool to_a32 = (word & 0x1000) == 0;
        if (to_a32 && (word & 1) != 0) return {};
        const uint32_t high = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22;
        const uint32_t offset = high | bits(word, 16, 10) << 12 | bits(word, 0, 11) << 1;
        const Flow flow = (word & 0x4000) != 0 ? Flow::call : Flow::jump;
        return {flow, false, false, offset_from(to_a32 ? pc & ~uint64_t{3} : pc, offset, 25)};
    }
    if ((word & 0xfff0ffe0) == 0xe8d0f000 || (word & 0xfff0ffff) == 0xf3c08f00)
        return indirect(Flow::jump);  // TBB, BXJ
    if ((word & 0xffffff00) == 0xf3de8f00 || (word & 0xffd0ffff) == 0xe810c000 || (word & 0xffd0ffff) == 0xe990c000) {
        return indirect(Flow::exception_return);
    }
    const bool loads_many = (word & 0xffd08000) == 0xe8908000 || (word & 0xffd08000) == 0xe9108000;
    if (loads_many || (word & 0xff70f000) == 0xf850f000) {
        return indirect(bits(word, 16, 4) == 13 ? Flow::function_return : Flow::jump);
    }
    if ((word & 0xfffffff0) == 0xf3bf8f60) return {Flow::barrier};
    if ((word & 0xfffffffe) == 0xf3af8002) return {Flow::wait};
    return {};
}

// ITSTATE after an IT instruction: the next instruction's condition in the high four bits, and in the low four a mask
// that is shifted into them. 0 for any other instruction.
uint8_t it_state_after(const Instruction& instruction) {
    const uint32_t half = instruction.word;
    const bool is_it = instruction.size == 2 && (half & 0xff00) == 0xbf00 && (half & 15) != 0;
    return is_it && bits(half, 4, 4) != Instruction::always ? bits(half, 0, 8) : 0;
}

void append_instructions(const Image& image, Isa isa, uint64_t address, uint64_t end, std::vector<Instruction>& all) {
    const uint64_t alignment = isa == Isa::t32 ? 2 : 4;
    address = (address + alignment - 1) & ~(alignment - 1);
    uint8_t it_state = 0;
    for (Bytes code = image.code_at(address); address < end;) {
        Instruction instruction = read_instruction(isa, code, address);
        if (instruction.size == 0) return;
        if (bits(it_state, 0, 4) != 0) {
            instruction.predicate = it_state >> 4;
            it_state = (it_state & 0xe0) | ((it_state << 1) & 0x1f);
            instruction.branch.conditional = instruction.branch.is_branch();
        } else {
            it_state = it_state_after(instruction);
        }
        all.push_back(instruction);
        code = code.subspan(instruction.size);
        address += instruction.size;
    }
}

}  // namespace

Instruction read_instruction(Isa isa, Bytes code, uint64_t address) {
    Instruction instruction{.address = address, .isa = isa};
    if (code.size() < 2) return instruction;
    const auto first = load<uint16_t>(code.data());
    const unsigned size = isa == Isa::t32 ? t32_size(first) : 4;
    if (code.size() < size) return instruction;

    instruction.size = size;
    instruction.word = size == 2 ? first : load<uint32_t>(code.data());
    if (isa == Isa::a64) {
        instruction.branch = a64::classify(instruction.word, address);
    } else if (isa == Isa::a32) {
        instruction.branch = classify_a32(instruction.word, address);
        instruction.predicate = std::min<uint8_t>(instruction.word >> 28, Instruction::always);
    } else if (size == 2) {
        instruction.branch = classify_narrow_t32(first, address);
    } else {
        instruction.word = std::rotl(instruction.word, 16);
        instruction.branch = classify_wide_t32(instruction.word, address);
    }
    return instruction;
}

std::optional<Isa> isa_at(const Image& image, uint64_t address) {
    const std::span<const CodeMark> marks = image.marks();
    const auto next = std::ranges::upper_bound(marks, address, {}, &CodeMark::address);
    return next == marks.begin() ? Isa::a64 : std::prev(next)->isa;
}

std::vector<Instruction> instructions_in(const Image& image, uint64_t start, uint64_t end) {
    std::vector<Instruction> all;
    if (start >= end) return all;
    all.reserve(std::min<uint64_t>(end - start, image.code_at(start).size()) / 4);
    const std::span<const CodeMark> marks = image.marks();
    auto next = std::ranges::upper_bound(marks, start, {}, &CodeMark::address);
    for (std::optional<Isa> isa = isa_at(image, start);; ++next) {
        const uint64_t stop = next == marks.end() ? end : std::min(end, next->address);
        if (isa) append_instructions(image, *isa, start, stop, all);
        if (stop == end) return all;
        start = stop;
        isa = next->isa;
    }
}

}  // namespace cstrace::disasm
