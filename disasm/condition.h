// The A64 instructions that test a condition and do not branch. No trace unit shows which way they went.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cstrace::disasm::a64 {

// In the order of their encodings. Each odd one is the opposite of the one before, except that NV means "always" too.
enum class Condition : uint8_t { eq, ne, cs, cc, mi, pl, vs, vc, hi, ls, ge, lt, gt, le, al, nv };

constexpr std::string_view name_of(Condition condition) {
    return std::string_view("eqnecsccmiplvsvchilsgeltgtlealnv").substr(2 * static_cast<size_t>(condition), 2);
}

// `nzcv` has N in bit 3 and V in bit 0.
constexpr bool holds(Condition condition, unsigned nzcv) {
    const bool n = (nzcv & 8) != 0, z = (nzcv & 4) != 0, c = (nzcv & 2) != 0, v = (nzcv & 1) != 0;
    const std::array<bool, 8> even{z, c, n, v, c && !z, n == v, n == v && !z, true};
    const auto code = static_cast<unsigned>(condition);
    return condition == Condition::nv || even[code >> 1] != ((code & 1) != 0);
}

// CSEL, CSINC, CSINV and CSNEG.
constexpr bool is_conditional_select(uint32_t word) { return (word & 0x3fe00800) == 0x1a800000; }

// CCMP and CCMN, with a register or an immediate.
constexpr bool is_conditional_compare(uint32_t word) { return (word & 0x3fe00410) == 0x3a400000; }

// FCSEL, FCCMP and FCCMPE. No precision has the type 0b10.
constexpr bool is_floating_point_conditional(uint32_t word) {
    return (word & 0xff200400) == 0x1e200400 && (word >> 22 & 3) != 2;
}

// The condition as it is encoded. Nothing for any other instruction, or for AL and NV, which cannot fail.
constexpr std::optional<Condition> branchless_condition(uint32_t word) {
    const auto condition = static_cast<Condition>(word >> 12 & 15);
    const bool tests =
        is_conditional_select(word) || is_conditional_compare(word) || is_floating_point_conditional(word);
    return tests && condition < Condition::al ? std::optional(condition) : std::nullopt;
}

// Whether a listing shows an alias that names the opposite condition: CSET, CSETM, CINC, CINV or CNEG. For example,
// `cset x0, eq` is `csinc x0, xzr, xzr, ne`.
constexpr bool shows_inverted_condition(uint32_t word) {
    const bool is_csel = (word & 0x40000400) == 0;
    return branchless_condition(word) && is_conditional_select(word) && !is_csel &&
           (word >> 5 & 31) == (word >> 16 & 31);
}

}  // namespace cstrace::disasm::a64
