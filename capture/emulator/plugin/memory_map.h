#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "capture/emulator/plugin/range_map.h"

namespace cstrace::capture::qemu {

// What lies behind a range of the guest's memory.
struct Backing {
    enum class Kind : uint8_t {
        file,
        made_by_qemu,  // anonymous, and there from the start: the stack, say, or the vdso
    };

    Kind kind = Kind::file;
    std::string path;
    ino_t inode = 0;
    uint64_t origin = 0;  // the address that the start of the file would have
};

// The guest's mappings. Memory that is in none is anonymous.
using MemoryMap = RangeMap<Backing>;

// The program, its loader and the vdso are mapped by no system call, so they come from the host's /proc/self/maps.
// That takes time in proportion to all mappings, so later ones come from their system calls instead.
MemoryMap read_initial_mappings(uint64_t guest_base);

// The path is empty if the file has no name in any folder, as one from memfd_create has none.
Backing backing_of_descriptor(int descriptor, uint64_t origin);

}  // namespace cstrace::capture::qemu
