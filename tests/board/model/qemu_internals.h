// What the model uses of QEMU 7.2 beyond its plugin ABI. Debian's build exports these for its loadable modules.
#pragma once

#include <array>
#include <cstdint>

namespace cstrace::board {

// Has the layout of QEMU's ARMCPRegInfo.
struct SystemRegister {
    static constexpr uint8_t any = 0xff;  // for `crm` and `op2`

    const char* name = nullptr;
    uint8_t cp = 0, crn = 0, crm = 0, op0 = 0, op1 = 0, op2 = 0;
    int state = 0, type = 0, access = 0, secure = 0;
    void* opaque = nullptr;
    uint64_t constant = 0;
    std::array<uint64_t, 4> unused{};
    uint64_t (*read)(void* env, const SystemRegister*) = nullptr;
    void (*write)(void* env, const SystemRegister*, uint64_t) = nullptr;
    std::array<void*, 5> unused_callbacks{};
};

}  // namespace cstrace::board

// `cpu` is QEMU's object for a CPU, and `env` the architectural state within it.
#pragma GCC visibility push(default)
extern "C" {
extern __thread void* current_cpu;
int64_t qemu_clock_get_ns(int clock);
void* qemu_get_cpu(int index);
void cpu_exit(void* cpu);
void async_run_on_cpu(void* cpu, void (*function)(void* cpu, void* data), void* data);
void define_one_arm_cp_reg_with_opaque(void* cpu, const cstrace::board::SystemRegister* definition, void* opaque);
int arm_mmu_idx(void* env);
// True if the translation faults.
bool get_phys_addr(void* env, uint64_t address, int is_store, int mmu_index, void* result, void* fault);
void* object_resolve_path_type(const char* path, const char* type, bool* ambiguous);
void* qdev_get_gpio_in(void* device, int line);
void qemu_set_irq(void* line, int level);
}
#pragma GCC visibility pop
