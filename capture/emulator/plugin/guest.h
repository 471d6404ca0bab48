// Looks at the emulated program's memory and registers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "capture/emulator/plugin/plugin_api.h"
#include "capture/emulator/plugin/qemu_internals.h"

namespace cstrace::capture::qemu::guest {

// The guest's memory is ours too, at this offset: host address less guest address.
void set_base(uint64_t base);
// False if the memory is not readable.
bool read(uint64_t address, void* into, size_t size);
std::string read_path(uint64_t address);

// In GDB's numbering, which is also their order in a signal frame.
constexpr int frame_pointer = 29, link_register = 30, stack_pointer = 31, program_counter = 32, status_register = 33;

// Asks QEMU 9.0 or later for its handles to the registers. Call it once, while a vCPU is initialised.
void find_registers();

// One thread's registers. They can be read only in a callback that was registered with QEMU_PLUGIN_CB_R_REGS.
class Cpu {
public:
    Cpu();
    Cpu(const Cpu&) = delete;
    Cpu& operator=(const Cpu&) = delete;
    ~Cpu();

    // False with a QEMU before 9.0 that does not export its internals.
    bool has_registers() const { return internal_cpu_ != nullptr || handles_ != nullptr; }
    uint64_t read_register(int number) const { return read_as<uint64_t>(number); }
    unsigned nzcv() const {
        return (arm_state_ != nullptr ? internals::read_flags(arm_state_) : read_as<uint32_t>(status_register)) >> 28;
    }

    // Whether the conditional branch `word` is taken; nothing if that cannot be told.
    std::optional<bool> is_taken(uint32_t word) const;
    // Whether the register of the indirect branch `word` may hold `address`.
    bool leads_to(uint32_t word, uint64_t address) const;

private:
    template <typename Value>
    Value read_as(int number) const {
        bytes_->len = 0;
        if (handles_ != nullptr) {
            qemu_plugin_read_register(handles_[number], bytes_);
        } else {
            internals::read_register(internal_cpu_, bytes_, number);
        }
        Value value = 0;
        if (bytes_->len >= sizeof value) std::memcpy(&value, bytes_->data, sizeof value);
        return value;
    }

    qemu_plugin_register* const* handles_ = nullptr;
    void* internal_cpu_ = nullptr;
    void* arm_state_ = nullptr;  // within `internal_cpu_`
    GByteArray* bytes_ = nullptr;
};

}  // namespace cstrace::capture::qemu::guest
