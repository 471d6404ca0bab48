// Registers and stack slots from which GDB's own unwinder arrives at the call stack that the trace shows.
//
// The frames are laid out from the outside in, each callee's CFA being its caller's SP. Only what unwinding reads is
// given a value: SP, return addresses, and a register that some frame's CFA is counted from.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/index/thread_state.h"
#include "gdbserver/modules.h"

namespace cstrace::gdbserver {

struct InventedStack {
    static constexpr unsigned program_counter = 32;

    // A frame's return address as GDB sees it.
    struct Return {
        uint64_t address = 0;
        int64_t depth = 0;  // of the frame that returns
    };

    std::map<unsigned, uint64_t> registers;  // X0 to X30, SP, PC
    std::map<uint64_t, uint64_t> slots;      // of 8 bytes, by address
    std::vector<Return> returns;             // outermost first
};

// `frames` are innermost first, and `top` is the CFA of the outermost.
InventedStack invent_stack(std::span<const analysis::StackFrame> frames, const Modules& modules, uint64_t top);

}  // namespace cstrace::gdbserver
