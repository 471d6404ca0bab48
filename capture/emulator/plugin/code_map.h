#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "capture/emulator/plugin/slot_writer.h"

namespace cstrace::capture::qemu {

// The mappings of one process that the recorder has been told of. Not thread-safe.
//
// They come from the host's /proc/self/maps, since the program and its loader are mapped by no system call.
class CodeMap {
public:
    explicit CodeMap(Channel& channel) : channel_(channel) {}

    // `code` is about to run at `address`. Announces its file, or that no file holds it.
    void describe(uint64_t address, std::span<const uint8_t> code, SlotWriter& slot_writer);
    // The range is about to be unmapped or replaced. If it holds code, every thread's fragment ends.
    void forget(uint64_t start, uint64_t size);

private:
    struct Region {
        uint64_t end = 0;
        std::shared_ptr<const uint8_t> original;  // the file's own bytes, from the region's start; null if unknown
    };
    using Regions = std::map<uint64_t, Region>;

    Regions::iterator first_ending_after(uint64_t address);
    Regions::iterator announce(uint64_t address, const uint8_t* host_address, SlotWriter& slot_writer);

    Channel& channel_;
    Regions regions_;
};

}  // namespace cstrace::capture::qemu
