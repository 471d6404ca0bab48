#include "disasm/disassembler.h"

#include <capstone/capstone.h>

#include <array>

#include "base/error.h"
#include "disasm/instructions.h"

namespace cstrace::disasm {

#if CS_API_MAJOR >= 6
constexpr cs_arch a64_architecture = CS_ARCH_AARCH64;
#else
constexpr cs_arch a64_architecture = CS_ARCH_ARM64;
#endif

class Capstone {
public:
    explicit Capstone(Isa isa) {
        const auto mode = static_cast<cs_mode>((isa == Isa::t32 ? CS_MODE_THUMB : CS_MODE_ARM) | CS_MODE_V8);
        const cs_err error =
            isa == Isa::a64 ? cs_open(a64_architecture, CS_MODE_ARM, &handle_) : cs_open(CS_ARCH_ARM, mode, &handle_);
        if (error != CS_ERR_OK) fail("this build of Capstone cannot disassemble Arm code: {}", cs_strerror(error));
        instruction_ = cs_malloc(handle_);
    }
    Capstone(const Capstone&) = delete;
    Capstone& operator=(const Capstone&) = delete;
    ~Capstone() {
        cs_free(instruction_, 1);
        cs_close(&handle_);
    }

    bool name(Bytes code, uint64_t address, InstructionText& result) {
        const uint8_t* at = code.data();
        size_t size = code.size();
        if (!cs_disasm_iter(handle_, &at, &size, &address, instruction_)) return false;
        result.mnemonic = instruction_->mnemonic;
        result.operands = instruction_->op_str;
        return true;
    }

    // The handle remembers an IT block until four more instructions have passed.
    void leave_it_block() {
        constexpr std::array<uint8_t, 2> nop{0x00, 0xbf};
        InstructionText ignored;
        for (int i = 0; i < 4; ++i) name(nop, 0, ignored);
    }

private:
    csh handle_ = 0;
    cs_insn* instruction_ = nullptr;
};

namespace {

struct FixedWord {
    uint32_t word;
    const char* mnemonic;
    const char* operands = "";
};

// Capstone 4 knows only Armv8.0, and shows these as "hint #N" or "msr", or not at all.
constexpr FixedWord fixed_words[] = {
    {0xd50320df, "dgh"},           {0xd50320ff, "xpaclri"},        {0xd503211f, "pacia1716"},
    {0xd503215f, "pacib1716"},     {0xd503219f, "autia1716"},      {0xd50321df, "autib1716"},
    {0xd503221f, "esb"},           {0xd503223f, "psb", "csync"},   {0xd503225f, "tsb", "csync"},
    {0xd503227f, "gcsb", "dsync"}, {0xd503229f, "csdb"},           {0xd50322df, "clrbhb"},
    {0xd503231f, "paciaz"},        {0xd503233f, "paciasp"},        {0xd503235f, "pacibz"},
    {0xd503237f, "pacibsp"},       {0xd503239f, "autiaz"},         {0xd50323bf, "autiasp"},
    {0xd50323df, "autibz"},        {0xd50323ff, "autibsp"},        {0xd503241f, "bti"},
    {0xd503245f, "bti", "c"},      {0xd503249f, "bti", "j"},       {0xd50324df, "bti", "jc"},
    {0xd50324ff, "pacm"},          {0xd503251f, "chkfeat", "x16"}, {0xd50330ff, "sb"},
    {0xd65f0bff, "retaa"},         {0xd65f0fff, "retab"},          {0xd69f0bff, "eretaa"},
    {0xd69f0fff, "eretab"},
};

std::string register_name(uint32_t number, bool wide = true) {
    return fmt::format("{}{}", wide ? 'x' : 'w', (number & 31) == 31 ? "zr" : std::to_string(number & 31));
}

void name_compare_and_branch(uint32_t word, uint64_t target, InstructionText& result) {
    constexpr std::array<const char*, 8> with_register{"gt", "ge", "hi", "hs", "?", "?", "eq", "ne"};
    constexpr std::array<const char*, 8> with_immediate{"gt", "lt", "hi", "lo", "?", "?", "eq", "ne"};
    const bool immediate = (word & 0x01000000) != 0;
    const bool wide = (word >> 31) != 0;
    const char* width = immediate || (word & 0x8000) == 0 ? "" : (word & 0x4000) != 0 ? "h" : "b";
    result.mnemonic = fmt::format("cb{}{}", width, (immediate ? with_immediate : with_register)[(word >> 21) & 7]);
    const std::string second = immediate ? fmt::format("#{}", (word >> 15) & 63) : register_name(word >> 16, wide);
    result.operands = fmt::format("{}, {}, {:#x}", register_name(word, wide), second, target);
}

// Names what changes the flow of control or guards it, so that a path reads the same with any Capstone.
bool name_newer_a64(uint32_t word, uint64_t address, InstructionText& result) {
    if ((word & 0x1c000000) != 0x14000000) return false;
    const char key = (word & 0x400) != 0 ? 'b' : 'a';
    for (const FixedWord& fixed : fixed_words) {
        if (fixed.word != word) continue;
        result.mnemonic = fixed.mnemonic;
        result.operands = fixed.operands;
        return true;
    }
    if ((word & 0xff000010) == 0x54000010) {
        constexpr std::string_view conditions = "eqnehslomiplvsvchilsgeltgtlealnv";
        result.mnemonic = fmt::format("bc.{}", conditions.substr((word & 15) * 2, 2));
        result.operands = fmt::format("{:#x}", a64::classify(word, address).target);
    } else if ((word & 0xffdff800) == 0xd71f0800 || (word & 0xffdff81f) == 0xd61f081f) {
        const bool modifier = (word & 0x01000000) != 0;
        result.mnemonic = fmt::format("{}a{}{}", (word & 0x00200000) != 0 ? "blr" : "br", key, modifier ? "" : "z");
        result.operands = register_name(word >> 5);
        if (modifier) result.operands += (word & 31) == 31 ? ", sp" : ", " + register_name(word);
    } else if (a64::is_compare_and_branch(word)) {
        name_compare_and_branch(word, a64::classify(word, address).target, result);
    } else if (a64::is_pauth_lr_return(word) && (word >> 24) == 0x55) {
        result.mnemonic = (word & 0x00200000) != 0 ? "retabsppc" : "retaasppc";
        result.operands = fmt::format("{:#x}", address - ((word >> 5) & 0xffff) * 4);
    } else if (a64::is_pauth_lr_return(word)) {
        result.mnemonic = fmt::format("reta{}sppcr", key);
        result.operands = register_name(word);
    } else if ((word & 0xffffffc0) == 0xd5031000) {
        result.mnemonic = (word & 0x20) != 0 ? "wfit" : "wfet";
        result.operands = register_name(word);
    } else if ((word & 0xffffffe0) == 0xd5233060) {
        result.mnemonic = "tstart";
        result.operands = register_name(word);
    } else {
        return false;
    }
    return true;
}

// Capstone's versions write a target in different ways, and cut it to 32 bits in places.
void rewrite_target(InstructionText& result, uint64_t target) {
    const size_t comma = result.operands.rfind(", ");
    result.operands.resize(comma == std::string::npos ? 0 : comma + 2);
    result.operands += fmt::format("{:#x}", target);
}

}  // namespace

std::string InstructionText::text() const {
    return operands.empty() ? mnemonic : fmt::format("{:<7} {}", mnemonic, operands);
}

struct Disassembler::State {
    std::array<std::optional<Capstone>, 3> engines;  // by Isa, opened on first use
    uint64_t next_t32_address = 0;

    Capstone& engine(Isa isa) {
        std::optional<Capstone>& engine = engines[static_cast<size_t>(isa)];
        return engine ? *engine : engine.emplace(isa);
    }
};

Disassembler::Disassembler() : state_(std::make_unique<State>()) {}
Disassembler::~Disassembler() = default;

InstructionText Disassembler::disassemble(Isa isa, Bytes code, uint64_t address) {
    const Instruction instruction = read_instruction(isa, code, address);
    InstructionText result{.size = instruction.size, .word = instruction.word};
    if (instruction.size == 0) {
        result.mnemonic = "(cut short)";
        return result;
    }
    if (instruction.branch.is_branch() && !instruction.branch.indirect) result.target = instruction.branch.target;
    if (isa == Isa::a64 && name_newer_a64(instruction.word, address, result)) return result;

    Capstone& capstone = state_->engine(isa);
    if (isa == Isa::t32) {
        if (address != state_->next_t32_address) capstone.leave_it_block();
        state_->next_t32_address = instruction.end();
    }
    if (capstone.name(code.first(instruction.size), address, result)) {
        if (result.target) rewrite_target(result, *result.target);
    } else {
        result.mnemonic = ".inst";
        result.operands = fmt::format("0x{:0{}x}", instruction.word, instruction.size * 2);
    }
    return result;
}

}  // namespace cstrace::disasm
