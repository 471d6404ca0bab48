#include "capture/emulator/plugin/qemu_internals.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int aarch64_cpu_gdb_read_register(void* cpu, GByteArray* into, int number);
[[gnu::weak]] uint32_t cpsr_read(void* arm_state);
}
#pragma GCC visibility pop

namespace cstrace::capture::qemu::internals {
namespace {

// TCGHelperInfo. The code generator makes each callback as a copy of a call to one empty helper, with its flags.
struct HelperInfo {
    uintptr_t function;
    uintptr_t name;
    unsigned flags;
    unsigned types;
};
constexpr unsigned no_read_globals = 1, no_write_globals = 2;  // TCG_CALL_NO_READ_GLOBALS and its kin

// QEMU's own program, as it is loaded.
struct Program {
    uintptr_t bias = 0;
    std::span<const ElfW(Phdr)> segments;

    Program() {
        const auto take_first = [](dl_phdr_info* info, size_t /*size*/, void* self) {
            static_cast<Program*>(self)->bias = info->dlpi_addr;
            static_cast<Program*>(self)->segments = {info->dlpi_phdr, info->dlpi_phnum};
            return 1;
        };
        ::dl_iterate_phdr(take_first, this);
    }

    bool has_string_at(uintptr_t address, const char* text) const {
        const size_t size = std::strlen(text) + 1;
        const auto holds_it = [&](const auto& segment) {
            const uintptr_t offset = address - bias - segment.p_vaddr;
            return segment.p_type == PT_LOAD && offset < segment.p_memsz && size <= segment.p_memsz - offset;
        };
        return std::ranges::any_of(segments, holds_it) &&
               std::memcmp(reinterpret_cast<const void*>(address), text, size) == 0;
    }
};

// QEMU does not export its table of helpers, but that is among the constants that hold addresses.
HelperInfo* find_callback_helper() {
    const Program program;
    const auto constants = std::ranges::find(program.segments, uint32_t{PT_GNU_RELRO}, &ElfW(Phdr)::p_type);
    if (constants == program.segments.end()) return nullptr;
    for (size_t at = 0; at + sizeof(HelperInfo) <= constants->p_memsz; at += alignof(HelperInfo)) {
        auto* helper = reinterpret_cast<HelperInfo*>(program.bias + constants->p_vaddr + at);
        const bool has_the_flags = (helper->flags & ~no_write_globals) == no_read_globals;
        if (has_the_flags && program.has_string_at(helper->name, "plugin_vcpu_udata_cb")) return helper;
    }
    return nullptr;
}

}  // namespace

void* this_cpu() {
    if (aarch64_cpu_gdb_read_register == nullptr) return nullptr;
    void* const* cpu = static_cast<void**>(::dlsym(RTLD_DEFAULT, "thread_cpu"));
    return cpu != nullptr ? *cpu : nullptr;
}

void read_register(void* cpu, GByteArray* into, int number) { aarch64_cpu_gdb_read_register(cpu, into, number); }

void* find_arm_state(void* cpu, uint64_t stack_pointer, uint64_t program_counter) {
    // The state starts with the 16 AArch32 registers, X0 to X30, SP and PC. With its SVE registers it is over 8 KiB.
    constexpr size_t stack_pointer_offset = 16 * 4 + 31 * 8, farthest_start = 8 << 10;
    if (cpsr_read == nullptr || stack_pointer == 0) return nullptr;
    const std::array wanted{stack_pointer, program_counter};
    for (size_t start = 0; start < farthest_start; start += sizeof(uint64_t)) {
        uint8_t* const state = static_cast<uint8_t*>(cpu) + start;
        if (std::memcmp(state + stack_pointer_offset, wanted.data(), sizeof wanted) == 0) return state;
    }
    return nullptr;
}

// AArch32 and AArch64 keep their flags in the same fields.
uint32_t read_flags(void* arm_state) { return cpsr_read(arm_state); }

bool make_callbacks_see_registers() {
    HelperInfo* helper = aarch64_cpu_gdb_read_register != nullptr ? find_callback_helper() : nullptr;
    if (helper == nullptr) return false;
    // The page stays writable: on a host with large pages, the last of these constants can share one with variables.
    const auto page_size = static_cast<uintptr_t>(::getpagesize());
    void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&helper->flags) & ~(page_size - 1));
    if (::mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
    helper->flags = no_write_globals;
    return true;
}

}  // namespace cstrace::capture::qemu::internals
