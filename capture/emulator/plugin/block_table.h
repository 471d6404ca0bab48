#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <span>

#include "capture/emulator/plugin/block.h"

namespace cstrace::capture::qemu {

// Whether the instruction can raise an exception without being the last of its block.
constexpr bool may_fault(uint32_t word) {
    constexpr uint32_t read_thread_pointer = 0xd53bd040;
    const bool load_or_store = (word & 0x0a000000) == 0x08000000;
    const bool scalable_load_or_store = (word & 0x9e000000) == 0x84000000 || (word & 0xfe000000) == 0xe0000000;
    const bool system = (word & 0xffc00000) == 0xd5000000 && (word & 0x00180000) != 0;
    return load_or_store || scalable_load_or_store || (system && (word & ~31U) != read_thread_pointer);
}

// The blocks of one process. Not thread-safe.
//
// None is ever freed, since a thread still needs its last block after QEMU has dropped it. QEMU translates a whole
// page again after each write to it, so equal blocks are shared.
class BlockTable {
public:
    Block& block_for(uint64_t start, std::span<const uint32_t> words);
    // The program has named `address` as a signal handler.
    void add_handler(uint64_t address);

private:
    std::deque<Block> storage_;
    std::map<std::array<uint64_t, 4>, Block*> blocks_;  // by start, end, first checkpoint and last word
    std::set<uint64_t> handlers_;
};

}  // namespace cstrace::capture::qemu
