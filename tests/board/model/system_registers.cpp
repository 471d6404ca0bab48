#include "system_registers.h"

#include "qemu_internals.h"

namespace cstrace::board {
namespace {

constexpr int is_constant = 1 << 4, replaces_existing = 1 << 7, holds_big_lock = 1 << 9, not_migrated = 1 << 10;

// A Neoverse N1's ID_AA64DFR0_EL1, with TraceVer, TraceFilt and TraceBuffer added.
constexpr uint64_t debug_features = 0x10305408 | 1U << 4 | uint64_t{1} << 40 | uint64_t{1} << 44;

Board& board_of(const SystemRegister* definition) { return *static_cast<Board*>(definition->opaque); }

// CPUs share translated code, and with it a register's definition, so only `env` tells which of them is running.
size_t cpu_of(const void* env, const SystemRegister* definition) {
    const auto distance = [env](size_t cpu) {
        return reinterpret_cast<uintptr_t>(env) - reinterpret_cast<uintptr_t>(qemu_get_cpu(static_cast<int>(cpu)));
    };
    size_t nearest = 0;
    for (size_t cpu = 1; cpu < board_of(definition).etes.size(); ++cpu) {
        if (distance(cpu) < distance(nearest)) nearest = cpu;
    }
    return nearest;
}

Ete& ete_of(const void* env, const SystemRegister* at) { return *board_of(at).etes[cpu_of(env, at)]; }
Trbe& trbe_of(const void* env, const SystemRegister* at) { return *board_of(at).trbes[cpu_of(env, at)]; }
unsigned ete_offset(const SystemRegister* at) { return (at->crn << 7 | at->op2 << 4 | at->crm) * 4; }

uint64_t read_trfcr(void* env, const SystemRegister* at) { return ete_of(env, at).trfcr(); }
void write_trfcr(void* env, const SystemRegister* at, uint64_t value) { ete_of(env, at).set_trfcr(value); }
uint64_t read_ete(void* env, const SystemRegister* at) { return ete_of(env, at).read(ete_offset(at)); }
void write_ete(void* env, const SystemRegister* at, uint64_t value) { ete_of(env, at).write(ete_offset(at), value); }
uint64_t read_trbe(void* env, const SystemRegister* at) { return trbe_of(env, at).read(8 * at->op2); }

void write_trbe(void* env, const SystemRegister* at, uint64_t value) {
    ete_of(env, at).flush();  // stands for the TSB CSYNC that the driver runs before it stops a TRBE
    trbe_of(env, at).write(8 * at->op2, value, env);
}

}  // namespace

void add_system_registers(Board& board) {
    constexpr uint8_t any = SystemRegister::any;
    for (size_t cpu = 0; cpu < board.etes.size(); ++cpu) {
        const auto define = [&](SystemRegister definition) {
            constexpr int aarch64 = 1, kernel_reads = 0xa8, kernel_writes = 0x54;
            definition.state = aarch64;
            definition.type |= not_migrated;
            definition.access = kernel_reads | (definition.write != nullptr ? kernel_writes : 0);
            define_one_arm_cp_reg_with_opaque(qemu_get_cpu(static_cast<int>(cpu)), &definition, &board);
        };
        define({.name = "ID_AA64DFR0_EL1",
                .crm = 5,
                .op0 = 3,
                .type = is_constant | replaces_existing,
                .constant = debug_features});
        define({.name = "TRFCR_EL1", .crn = 1, .crm = 2, .op0 = 3, .op2 = 1, .read = read_trfcr, .write = write_trfcr});
        for (uint8_t crn = 0; crn < 8; ++crn) {
            define({.name = "TRC",
                    .crn = crn,
                    .crm = any,
                    .op0 = 2,
                    .op1 = 1,
                    .op2 = any,
                    .read = read_ete,
                    .write = write_ete});
        }
        define({.name = "TRB",
                .crn = 9,
                .crm = 11,
                .op0 = 3,
                .op2 = any,
                .type = holds_big_lock,
                .read = read_trbe,
                .write = write_trbe});
    }
}

}  // namespace cstrace::board
