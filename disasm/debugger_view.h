// What a debugger will make of an image: the file that it can read symbols from, and how it will unwind.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "disasm/image.h"

namespace cstrace::disasm {

// One row of the call frame information (CFI). Registers have their DWARF numbers: X0 to X30, then SP.
struct UnwindRow {
    static constexpr unsigned link_register = 30, stack_pointer = 31;

    // Where the caller's value of a register is. With neither field, it is still in the register.
    struct Rule {
        std::optional<int64_t> offset;  // from the canonical frame address (CFA)
        std::optional<unsigned> other_register;
    };

    unsigned cfa_register = stack_pointer;
    int64_t cfa_offset = 0;
    unsigned return_register = link_register;
    std::array<Rule, stack_pointer> rules;
};

class DebuggerView {
public:
    // `image` must outlive this.
    explicit DebuggerView(const Image& image);
    ~DebuggerView();

    // The ELF file, linked at the image's addresses, or empty if there is none.
    Bytes elf_bytes() const;
    // Where those bytes are on this machine, or empty if they are no file of their own.
    std::string elf_path() const;
    uint64_t dynamic_section() const;

    bool is_in_plt(uint64_t address) const;
    std::optional<UnwindRow> unwind_row(uint64_t address) const;
    // From `address` on, the bytes that the program cannot have changed.
    Bytes constants_at(uint64_t address) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::disasm
