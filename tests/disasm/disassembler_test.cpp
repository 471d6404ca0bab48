// The words and texts here are those of GNU as and llvm-mc.
#include "disasm/disassembler.h"

#include <gtest/gtest.h>

#include <vector>

namespace cstrace::disasm {
namespace {

template <typename Unit>
InstructionText disassembled(Disassembler& disassembler, Isa isa, const std::vector<Unit>& code, uint64_t address) {
    return disassembler.disassemble(isa, {reinterpret_cast<const uint8_t*>(code.data()), code.size() * sizeof(Unit)},
                                    address);
}

TEST(Disassembler, NamesWhatCapstoneFourDoesNot) {
    const std::vector<std::pair<uint32_t, std::string>> cases{
        {0xd503233f, "paciasp"},        {0xd50323bf, "autiasp"},
        {0xd503245f, "bti     c"},      {0xd50330ff, "sb"},
        {0xd65f0bff, "retaa"},          {0xd69f0fff, "eretab"},
        {0xd71f0822, "braa    x1, x2"}, {0xd73f0c7f, "blrab   x3, sp"},
        {0xd63f091f, "blraaz  x8"},     {0x54000051, "bc.ne   0x1008"},
        {0xd5031004, "wfet    x4"},     {0xd5233061, "tstart  x1"},
    };
    Disassembler disassembler;
    for (const auto& [word, text] : cases) {
        EXPECT_EQ(disassembled(disassembler, Isa::a64, std::vector{word}, 0x1000).text(), text);
    }
}

TEST(Disassembler, GivesTheTargetOfADirectBranchInFull) {
    Disassembler disassembler;
    const InstructionText test = disassembled<uint32_t>(disassembler, Isa::a64, {0x361fffe0}, 0xffff800008001000);
    EXPECT_EQ(test.text(), "tbz     w0, #3, 0xffff800008000ffc");
    EXPECT_EQ(test.target, 0xffff800008000ffc);
    EXPECT_EQ(disassembled<uint32_t>(disassembler, Isa::a32, {0xebfffffe}, 0x8000).target, 0x8000);
    EXPECT_EQ(disassembled<uint16_t>(disassembler, Isa::t32, {0xf000, 0xe802}, 0x8002).text(), "blx     0x8008");
    EXPECT_EQ(disassembled<uint32_t>(disassembler, Isa::a64, {0xd61f0020}, 0).target, std::nullopt);
}

TEST(Disassembler, ShowsAnUnknownInstructionAsItsWord) {
    Disassembler disassembler;
    const InstructionText unknown = disassembled<uint32_t>(disassembler, Isa::a64, {0xffffffff}, 0);
    EXPECT_EQ(unknown.text(), ".inst   0xffffffff");
    EXPECT_EQ(unknown.size, 4);
    EXPECT_EQ(disassembled<uint16_t>(disassembler, Isa::t32, {0xf000}, 0).size, 0);
}

TEST(Disassembler, AnItBlockReachesOnlyTheInstructionsAfterIt) {
    constexpr uint16_t itt_eq = 0xbf04;
    constexpr uint16_t bx_lr = 0x4770;
    Disassembler disassembler;
    disassembled<uint16_t>(disassembler, Isa::t32, {itt_eq}, 0x100);
    EXPECT_EQ(disassembled<uint16_t>(disassembler, Isa::t32, {bx_lr}, 0x102).mnemonic, "bxeq");
    EXPECT_EQ(disassembled<uint16_t>(disassembler, Isa::t32, {bx_lr}, 0x200).mnemonic, "bx");
}

}  // namespace
}  // namespace cstrace::disasm
