// The parts of QEMU's TCG plugin API that cstrace uses. Debian 12 ships no header for it.
//
// QEMU 7.2 to 8.2 have version 1, and 9.0 to 10.2 have versions 2 to 5. One plugin serves them all, so a function
// that some of them lack is weak, and null there.
#pragma once

#include <cstddef>
#include <cstdint>

#define QEMU_PLUGIN_EXPORT __attribute__((visibility("default")))

#pragma GCC visibility push(default)
extern "C" {

using qemu_plugin_id_t = uint64_t;
using qemu_plugin_meminfo_t = uint32_t;
struct qemu_info_t {
    const char* target_name;
    struct {
        int min;
        int cur;
    } version;
};
struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_hwaddr;

enum qemu_plugin_cb_flags { QEMU_PLUGIN_CB_NO_REGS, QEMU_PLUGIN_CB_R_REGS };
enum qemu_plugin_mem_rw { QEMU_PLUGIN_MEM_R = 1, QEMU_PLUGIN_MEM_W, QEMU_PLUGIN_MEM_RW };
enum qemu_plugin_op { QEMU_PLUGIN_INLINE_ADD_U64 };

// A plugin defines these two. Each argument is "name=value"; a result other than 0 stops QEMU.
extern int qemu_plugin_version;
int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t* info, int argc, char** argv);

// Events of the whole machine or process.
void qemu_plugin_register_vcpu_tb_trans_cb(qemu_plugin_id_t id, void (*callback)(qemu_plugin_id_t, qemu_plugin_tb*));
void qemu_plugin_register_atexit_cb(qemu_plugin_id_t id, void (*callback)(qemu_plugin_id_t, void*), void* data);
void qemu_plugin_register_flush_cb(qemu_plugin_id_t id, void (*callback)(qemu_plugin_id_t));
// User mode only. The first gets the call's number and its eight arguments, the second its number and result.
void qemu_plugin_register_vcpu_syscall_cb(qemu_plugin_id_t id,
                                          void (*callback)(qemu_plugin_id_t, unsigned vcpu, int64_t, uint64_t, uint64_t,
                                                           uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(qemu_plugin_id_t id,
                                              void (*callback)(qemu_plugin_id_t, unsigned vcpu, int64_t, int64_t));

// During translation only.
size_t qemu_plugin_tb_n_insns(const qemu_plugin_tb* block);
uint64_t qemu_plugin_tb_vaddr(const qemu_plugin_tb* block);
qemu_plugin_insn* qemu_plugin_tb_get_insn(const qemu_plugin_tb* block, size_t index);
[[gnu::weak]] const char* qemu_plugin_path_to_binary();                  // which QEMU 10.0 declares, but does not have
const void* qemu_plugin_insn_data(const qemu_plugin_insn* instruction);  // has other parameters from version 3 on
uint64_t qemu_plugin_insn_vaddr(const qemu_plugin_insn* instruction);
void* qemu_plugin_insn_haddr(const qemu_plugin_insn* instruction);

// These run before the block or instruction. An inline operation is not atomic.
void qemu_plugin_register_vcpu_tb_exec_cb(qemu_plugin_tb* block, void (*callback)(unsigned vcpu, void*),
                                          qemu_plugin_cb_flags flags, void* data);
void qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_insn* instruction, void (*callback)(unsigned vcpu, void*),
                                            qemu_plugin_cb_flags flags, void* data);
// Version 1 only.
[[gnu::weak]] void qemu_plugin_register_vcpu_insn_exec_inline(qemu_plugin_insn* instruction, qemu_plugin_op operation,
                                                              void* counter, uint64_t amount);
// This runs after each access that succeeds.
void qemu_plugin_register_vcpu_mem_cb(qemu_plugin_insn* instruction,
                                      void (*callback)(unsigned vcpu, qemu_plugin_meminfo_t, uint64_t address, void*),
                                      qemu_plugin_cb_flags flags, qemu_plugin_mem_rw accesses, void* data);

// In a memory callback only. There is no hardware address in user mode.
bool qemu_plugin_mem_is_store(qemu_plugin_meminfo_t access);
qemu_plugin_hwaddr* qemu_plugin_get_hwaddr(qemu_plugin_meminfo_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const qemu_plugin_hwaddr* address);
uint64_t qemu_plugin_hwaddr_phys_addr(const qemu_plugin_hwaddr* address);

// From GLib, which QEMU has loaded.
struct GArray {
    char* data;
    unsigned len;
};
struct GByteArray {
    uint8_t* data;
    unsigned len;
};
[[gnu::weak]] void g_array_unref(GArray* array);
[[gnu::weak]] GByteArray* g_byte_array_new();
[[gnu::weak]] void g_byte_array_unref(GByteArray* array);

// From version 2 on, this runs on the vCPU's own thread, before its first block.
void qemu_plugin_register_vcpu_init_cb(qemu_plugin_id_t id, void (*callback)(qemu_plugin_id_t, unsigned vcpu));

// From version 2 on: registers.
struct qemu_plugin_register;
struct qemu_plugin_reg_descriptor {
    qemu_plugin_register* handle;
    const char* name;
    const char* feature;
};
[[gnu::weak]] GArray* qemu_plugin_get_registers();
[[gnu::weak]] int qemu_plugin_read_register(qemu_plugin_register* handle, GByteArray* append_to);

// From version 2 on: a scoreboard has an element for each vCPU. It moves when it grows, and QEMU then flushes.
struct qemu_plugin_scoreboard;
struct qemu_plugin_u64 {
    qemu_plugin_scoreboard* score;
    size_t offset;
};
[[gnu::weak]] qemu_plugin_scoreboard* qemu_plugin_scoreboard_new(size_t element_size);
[[gnu::weak]] void* qemu_plugin_scoreboard_find(qemu_plugin_scoreboard* score, unsigned vcpu);
[[gnu::weak]] void qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(qemu_plugin_insn* instruction,
                                                                       qemu_plugin_op operation,
                                                                       qemu_plugin_u64 counter, uint64_t amount);

}  // extern "C"
#pragma GCC visibility pop
