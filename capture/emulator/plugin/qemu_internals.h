// Registers in QEMU 7.2 to 8.2, whose plugin API shows none.
//
// A QEMU that is built with modules, as Debian's is, exports its own functions. Nothing else in the plugin uses them.
#pragma once

#include <cstdint>

struct GByteArray;

namespace cstrace::capture::qemu::internals {

// This thread's CPUState; null if QEMU exports no means of reading it.
void* this_cpu();
// Appends a register, in GDB's numbering.
void read_register(void* cpu, GByteArray* into, int number);

// The CPUARMState within `cpu`, which is known by the two registers that it must hold; null if it is not found.
void* find_arm_state(void* cpu, uint64_t stack_pointer, uint64_t program_counter);
// Has NZCV in its top four bits. It is several times quicker than read_register().
uint32_t read_flags(void* arm_state);

// Does what QEMU_PLUGIN_CB_R_REGS does from QEMU 9.0 on, for all callbacks. Without it, the registers can be stale in
// the middle of a block: in `cmp; csel; cmp`, the first flags never reach memory. False if this QEMU is not as
// expected. Call it before the first translation.
bool make_callbacks_see_registers();

}  // namespace cstrace::capture::qemu::internals
