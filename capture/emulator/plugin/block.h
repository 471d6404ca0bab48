#pragma once

#include <atomic>
#include <cstdint>

namespace cstrace::capture::qemu {

// One of QEMU's translation blocks. Only its last instruction can be a branch.
struct alignas(64) Block {
    enum class Exit : uint8_t {
        none,     // a page ends, say, and the trace says nothing
        direct,   // a direct branch, or a barrier that is traced as a branch to the next instruction
        to_next,  // a conditional branch to the next instruction, whose outcome only the registers tell
        indirect,
        system_call,
    };

    static constexpr uint64_t no_address = 1;

    uint64_t start = 0;
    uint64_t first_checkpoint = 0;
    uint64_t last_checkpoint = 0;
    uint64_t if_taken = no_address;  // both are set for Exit::direct only
    uint64_t if_not_taken = no_address;
    uint64_t end = 0;
    uint32_t last_word = 0;
    Exit exit = Exit::none;
    std::atomic<bool> is_handler = false;  // the program has named `start` as a signal handler
};

}  // namespace cstrace::capture::qemu
