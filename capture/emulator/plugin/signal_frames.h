#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "capture/emulator/plugin/guest.h"

namespace cstrace::capture::qemu {

struct Interruption {
    int signal = 0;
    uint64_t address = 0;  // of the first instruction that did not run
};

// Finds where signals interrupted one thread, from the frames that QEMU pushes for their handlers. No version of the
// plugin API reports a signal in user mode.
class SignalFrames {
public:
    explicit SignalFrames(const guest::Cpu& cpu) : cpu_(cpu) {}

    // At a handler's first instruction. Nothing if the program itself went there. A handler that never returned leaves
    // its frame open, and the next may be just the same, so the caller says when the program `cannot_have_branched`.
    std::optional<Interruption> on_handler(bool cannot_have_branched);
    void on_sigreturn();

private:
    const guest::Cpu& cpu_;
    std::map<uint64_t, size_t> open_;  // address of a frame, to a hash of the registers in it
};

}  // namespace cstrace::capture::qemu
