#include "capture/emulator/plugin/guest.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <span>

#include "disasm/condition.h"

namespace cstrace::capture::qemu::guest {
namespace {

std::atomic<uint64_t> host_offset;
std::optional<std::array<qemu_plugin_register*, status_register + 1>> register_handles;

std::string register_name(int number) {
    constexpr std::array last{"sp", "pc", "cpsr"};
    return number < stack_pointer ? 'x' + std::to_string(number) : last[number - stack_pointer];
}

}  // namespace

void set_base(uint64_t base) { host_offset.store(base, std::memory_order_relaxed); }

bool read(uint64_t address, void* into, size_t size) {
    const iovec to{into, size}, from{reinterpret_cast<void*>(address + host_offset), size};
    return ::process_vm_readv(::gettid(), &to, 1, &from, 1, 0) == static_cast<ssize_t>(size);
}

std::string read_path(uint64_t address) {
    std::string path;
    for (char next = 0; path.size() < PATH_MAX && read(address + path.size(), &next, 1) && next != 0;) path += next;
    return path;
}

void find_registers() {
    GArray* list = qemu_plugin_get_registers();
    const std::span all(reinterpret_cast<const qemu_plugin_reg_descriptor*>(list->data), list->len);
    auto& handles = register_handles.emplace();
    for (int number = 0; number <= status_register; ++number) {
        const auto found = std::ranges::find(all, register_name(number), &qemu_plugin_reg_descriptor::name);
        if (found == all.end()) {
            register_handles.reset();
            break;
        }
        handles[number] = found->handle;
    }
    g_array_unref(list);
}

Cpu::Cpu() {
    if (register_handles) {
        handles_ = register_handles->data();
    } else {
        internal_cpu_ = internals::this_cpu();
    }
    if (has_registers()) bytes_ = g_byte_array_new();
    if (internal_cpu_ != nullptr) {
        arm_state_ =
            internals::find_arm_state(internal_cpu_, read_register(stack_pointer), read_register(program_counter));
    }
}

Cpu::~Cpu() {
    if (bytes_ != nullptr) g_byte_array_unref(bytes_);
}

std::optional<bool> Cpu::is_taken(uint32_t word) const {
    if (!has_registers()) return {};
    if ((word & 0xff000000) == 0x54000000) return holds(static_cast<disasm::a64::Condition>(word & 15), nzcv());
    if ((word & 0x7c000000) != 0x34000000) return {};
    const int number = static_cast<int>(word & 31);
    const uint64_t value = number == 31 ? 0 : read_register(number);
    const bool wide = word >> 31 != 0, tests_bit = (word >> 25 & 1) != 0, if_set = (word >> 24 & 1) != 0;
    const uint64_t bit = uint64_t{1} << ((wide ? 32 : 0) | (word >> 19 & 31));
    const uint64_t mask = tests_bit ? bit : wide ? ~uint64_t{0} : 0xffffffff;
    return ((value & mask) != 0) == if_set;
}

bool Cpu::leads_to(uint32_t word, uint64_t address) const {
    constexpr uint64_t without_signature = (uint64_t{1} << 48) - 1;
    const int number = std::min<int>(word >> 5 & 31, link_register);  // RETAA names no register
    return !has_registers() || (read_register(number) & without_signature) == address;
}

}  // namespace cstrace::capture::qemu::guest
