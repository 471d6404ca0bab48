#pragma once

#include "capture/emulator/plugin/code_map.h"
#include "capture/emulator/plugin/system_calls.h"

namespace cstrace::capture::qemu {

// Keeps a CodeMap in step with one thread's system calls.
//
// Memory is forgotten before it is unmapped and learnt after it is mapped, since in between another thread may be
// given the same addresses.
class MappingCalls {
public:
    static constexpr bool concerns(int64_t number) {
        return number == system_call::mmap || number == system_call::munmap || number == system_call::mremap ||
               number == system_call::mprotect;
    }

    void on_entry(const SystemCall& call, CodeMap& code);
    void on_return(int64_t result, CodeMap& code, SlotWriter& writer);

private:
    SystemCall call_;
    std::optional<Backing> moving_;  // what mremap is about to move, if it is a file
};

}  // namespace cstrace::capture::qemu
