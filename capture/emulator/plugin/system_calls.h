// The guest's system calls. These are AArch64's numbers, whatever the host's are.
#pragma once

#include <array>
#include <cstdint>

namespace cstrace::capture::qemu {

namespace system_call {
constexpr int64_t exit = 93, exit_group = 94, rt_sigaction = 134, shmat = 196, munmap = 215, mremap = 216, clone = 220,
                  execve = 221, mmap = 222, mprotect = 226, execveat = 281;
constexpr uint64_t prot_exec = 4, map_shared = 1, map_anonymous = 0x20;
}  // namespace system_call

struct SystemCall {
    int64_t number = 0;
    std::array<uint64_t, 6> arguments{};
};

}  // namespace cstrace::capture::qemu
