// Looks at the emulated program's memory and registers.
//
// Version 1 of the plugin ABI offers neither. Memory is ours too, at an offset. Registers come from functions that
// QEMU exports when it is built with modules, as Debian's is; without them, what needs registers returns nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace cstrace::capture::qemu::guest {

// Host address less guest address.
void set_base(uint64_t base);
// False if the memory is not readable.
bool read(uint64_t address, void* into, size_t size);
std::string read_path(uint64_t address);

// Whether the conditional branch `word` is taken, given this thread's registers.
std::optional<bool> is_taken(uint32_t word);
// Whether the register of the indirect branch `word` holds `address`.
bool leads_to(uint32_t word, uint64_t address);

bool has_registers();
bool can_retranslate();
// Makes QEMU drop all its translations once this thread's current block ends.
void retranslate();

struct Interruption {
    int signal = 0;
    uint64_t address = 0;  // of the first instruction that did not run
};

// Finds where signals interrupted one thread, from the frames that QEMU pushes for their handlers.
class SignalFrames {
public:
    // At a handler's first instruction. Nothing if the program itself went there. A handler that never returned leaves
    // its frame open, and the next may be just the same, so the caller says when the program `cannot_have_branched`.
    std::optional<Interruption> on_handler(bool cannot_have_branched);
    void on_sigreturn();

private:
    std::map<uint64_t, size_t> open_;  // address of a frame, to a hash of the registers in it
};

}  // namespace cstrace::capture::qemu::guest
