// What an instruction does to the flow of control, as a trace unit sees it.
#pragma once

#include <cstdint>

namespace cstrace::disasm {

enum class Isa : uint8_t { a64, a32, t32 };

enum class Flow : uint8_t {
    none,
    jump,
    call,
    function_return,
    exception_return,
    barrier,  // ISB and TSTART: no branch, but traced with an atom
    wait,     // WFI, WFE and their timed forms: traced with an atom by some trace units
};

struct Branch {
    Flow flow = Flow::none;
    bool indirect = false;
    bool conditional = false;
    uint64_t target = 0;  // of a direct branch

    bool is_branch() const { return flow >= Flow::jump && flow <= Flow::exception_return; }
};

namespace a64 {

// The field of `width` bits that starts at bit `low`, as a signed number of instructions from `address`.
constexpr uint64_t relative(uint32_t word, int low, int width, uint64_t address) {
    const int32_t instructions = static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
    return address + static_cast<uint64_t>(int64_t{instructions} * 4);
}

// FEAT_CMPBR: CB<cc>, CBB<cc> and CBH<cc>.
constexpr bool is_compare_and_branch(uint32_t word) {
    return (word & 0x7f00c000) == 0x74000000 || (word & 0xff008000) == 0x74008000 || (word & 0x7f004000) == 0x75000000;
}

// FEAT_PAuth_LR: RETAASPPC, RETABSPPC and their register forms.
constexpr bool is_pauth_lr_return(uint32_t word) {
    return (word & 0xffc0001f) == 0x5500001f || ((word & 0xfffffbe0) == 0xd65f0be0 && (word & 31) != 31);
}

// FEAT_TEV: TEXIT, which leaves a translation environment as ERET leaves an exception level.
constexpr bool is_texit(uint32_t word) { return (word & 0xfffffbff) == 0xd6ff03e0; }

constexpr bool is_system_call(uint32_t word) { return (word & 0xffe0001c) == 0xd4000000 && (word & 3) != 0; }

constexpr Branch classify(uint32_t word, uint64_t address) {
    if ((word & 0x1c000000) != 0x14000000) return {};  // not in the group of branch and system instructions
    if ((word & 0x7c000000) == 0x14000000) {
        return {(word >> 31) != 0 ? Flow::call : Flow::jump, false, false, relative(word, 0, 26, address)};
    }
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {  // B.cond, CBZ, CBNZ
        return {Flow::jump, false, true, relative(word, 5, 19, address)};
    }
    if ((word & 0x7e000000) == 0x36000000) return {Flow::jump, false, true, relative(word, 5, 14, address)};  // TBZ
    if (is_compare_and_branch(word)) return {Flow::jump, false, true, relative(word, 5, 9, address)};
    if ((word & 0xffdffc1f) == 0xd61f0000 || (word & 0xffdff800) == 0xd71f0800 || (word & 0xffdff81f) == 0xd61f081f) {
        return {(word & 0x00200000) != 0 ? Flow::call : Flow::jump, true};  // BR, BLR and their authenticating forms
    }
    if ((word & 0xfffffc1f) == 0xd65f0000 || (word & 0xfffffbff) == 0xd65f0bff || is_pauth_lr_return(word)) {
        return {Flow::function_return, true};
    }
    if (word == 0xd69f03e0 || (word & 0xfffffbff) == 0xd69f0bff || is_texit(word))
        return {Flow::exception_return, true};
    if ((word & 0xfffff0ff) == 0xd50330df || (word & 0xffffffe0) == 0xd5233060) return {Flow::barrier};
    if (word == 0xd503205f || word == 0xd503207f || (word & 0xffffffc0) == 0xd5031000) return {Flow::wait};
    return {};
}

}  // namespace a64

// The size of a T32 instruction, from its first halfword.
constexpr unsigned t32_size(uint16_t first) { return first >= 0xe800 ? 4 : 2; }

}  // namespace cstrace::disasm
