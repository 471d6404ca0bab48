// A TCG plugin that joins QEMU's system emulator, running Linux on one thread, to the model of a board.
//
// Arguments: ram=FILE wiring=FILE log=FILE turns=on|off
#include <cstdio>
#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <utility>

#include "board.h"
#include "capture/emulator/plugin/plugin_api.h"
#include "disasm/branch.h"
#include "qemu_internals.h"
#include "system_registers.h"

#pragma GCC visibility push(default)
extern "C" {
// Drops every callback and translation, soon, and then calls back.
void qemu_plugin_reset(qemu_plugin_id_t id, void (*callback)(qemu_plugin_id_t));
}
#pragma GCC visibility pop

namespace cstrace::board {
namespace {

// With -icount, QEMU runs one CPU until the next timer, which can starve the others for milliseconds of guest time.
// Short turns make them seem to run side by side. A CPU that had no rival last time gets a long one: they cost.
class Turns {
public:
    void spend(unsigned cpu, size_t instructions) {
        if (cpu != cpu_) {
            cpu_ = cpu;
            left_ = short_turn;
        }
        left_ -= static_cast<int64_t>(instructions);
        if (left_ > 0) return;
        left_ = long_turn;
        cpu_exit(qemu_get_cpu(static_cast<int>(cpu)));
    }

private:
    static constexpr int64_t short_turn = 2000, long_turn = 20000;
    unsigned cpu_ = 0;
    int64_t left_ = 0;
};

// QEMU's callbacks carry no context but one pointer, so this is global.
struct Plugin {
    std::optional<Board> board;
    std::optional<Turns> turns;
    std::deque<Block> blocks;  // QEMU does not say when it has dropped one
    bool started = false;
    bool booted = false;

    // Translated code counts here when it reaches a branch, which is much cheaper than a call.
    uint64_t branch_reached = 0;
    Core* last_core = nullptr;
    const Block* last_block = nullptr;
} plugin;

void on_block(unsigned cpu, void* data) {
    if (plugin.branch_reached != 0) plugin.last_core->finish(*plugin.last_block);
    plugin.branch_reached = 0;
    const auto& block = *static_cast<const Block*>(data);
    plugin.last_core = &plugin.board->cores[cpu];
    plugin.last_block = &block;
    plugin.last_core->begin(block);
    plugin.board->system.instructions += block.code.size();
    if (!plugin.board->trbes.empty()) plugin.board->trbes[cpu]->spend(block.code.size());
    if (plugin.turns) plugin.turns->spend(cpu, block.code.size());
}

// 0 for a device that QEMU itself emulates.
uint64_t physical_address(qemu_plugin_meminfo_t access, uint64_t address) {
    const qemu_plugin_hwaddr* found = qemu_plugin_get_hwaddr(access, address);
    return found == nullptr || qemu_plugin_hwaddr_is_io(found) ? 0 : qemu_plugin_hwaddr_phys_addr(found);
}

void on_word_access(unsigned /*cpu*/, qemu_plugin_meminfo_t access, uint64_t address, void* /*data*/) {
    // Linux maps registers in the upper half of its addresses, and ordinary memory in the lower.
    if ((address >> 47 & 1) == 0) return;
    Component* component = plugin.board->component_at(physical_address(access, address));
    if (component == nullptr) return;
    if (qemu_plugin_mem_is_store(access)) {
        component->after_write(address % page_size);
    } else {
        component->after_read(address % page_size);
    }
}

void on_thread_id_load(unsigned cpu, qemu_plugin_meminfo_t access, uint64_t address, void* /*data*/) {
    const auto id = plugin.board->ram.at(physical_address(access, address), 4);
    if (!id.empty()) plugin.board->cores[cpu].switched_to(load<uint32_t>(id.data()));
}

// Called for each half of the pair. Both are in memory after the second.
void on_exception_state_access(unsigned cpu, qemu_plugin_meminfo_t access, uint64_t address, void* /*data*/) {
    Core& core = plugin.board->cores[cpu];
    if ((address & 8) == 0 || !core.needs_exception_state()) return;
    const auto pair = plugin.board->ram.at(physical_address(access, address) - 8, 16);
    if (pair.empty()) return;
    const auto elr = load<uint64_t>(&pair[0]), spsr = load<uint64_t>(&pair[8]);
    if (qemu_plugin_mem_is_store(access)) {
        core.saved_exception_state(elr, spsr);
    } else {
        core.restored_exception_state(elr, spsr);
    }
}

// The word after an instruction, even if the block ends first. 0 at the end of a page.
uint32_t next_word(const qemu_plugin_insn* instruction) {
    const auto* host = static_cast<const uint8_t*>(qemu_plugin_insn_haddr(instruction));
    const bool on_this_page = (qemu_plugin_insn_vaddr(instruction) + 4) % page_size != 0;
    return host != nullptr && on_this_page ? load<uint32_t>(host + 4) : 0;
}

// Finds, by their opcodes, the accesses of Linux's that the model learns from.
void watch_kernel_access(qemu_plugin_insn* instruction, uint32_t word) {
    constexpr uint32_t save_state = 0xa9105ff6;      // kernel_entry: stp x22, x23, [sp, #S_PC]
    constexpr uint32_t restore_state = 0xa9505bf5;   // kernel_exit: ldp x21, x22, [sp, #S_PC]
    constexpr uint32_t set_contextidr = 0xd518d020;  // __switch_to: msr contextidr_el1, xN, after an ldrsw
    const bool writel = (word & 0xfec00000) == 0xb8000000, readl = (word & 0xfffffc00) == 0xb9400000;
    const bool on_stack = (word >> 5 & 31) == 31;
    const auto watch = [&](auto callback) {
        qemu_plugin_register_vcpu_mem_cb(instruction, callback, QEMU_PLUGIN_CB_NO_REGS, QEMU_PLUGIN_MEM_RW, nullptr);
    };
    if (word == save_state || word == restore_state) {
        watch(on_exception_state_access);
    } else if ((word & 0xffc00000) == 0xb9800000 && next_word(instruction) == (set_contextidr | (word & 31))) {
        watch(on_thread_id_load);
    } else if ((writel || readl) && !on_stack) {
        watch(on_word_access);
    }
}

// kernel_ventry starts with "sub sp, sp, #N; add sp, sp, x0".
bool is_kernel_vector(const Block& block, const qemu_plugin_insn* first) {
    return is_kernel_address(block.start) && (block.start & 0x67f) == 0x200 &&
           (block.code[0] & 0xffc003ff) == 0xd10003ff && next_word(first) == 0x8b2063ff;
}

Block::Ending ending_of(uint32_t word) {
    using disasm::Flow;
    if ((word & 0xffe0001f) == 0xd4000001) return Block::Ending::system_call;
    const disasm::Branch branch = disasm::a64::classify(word, 0);
    if (branch.flow == Flow::none || branch.flow == Flow::wait) return Block::Ending::none;
    if (branch.flow == Flow::exception_return) return Block::Ending::exception_return;
    if (branch.indirect) return Block::Ending::indirect;
    return branch.conditional ? Block::Ending::conditional : Block::Ending::direct;
}

void instrument(qemu_plugin_id_t /*id*/, qemu_plugin_tb* translation) {
    Block& block = plugin.blocks.emplace_back();
    block.start = qemu_plugin_tb_vaddr(translation);
    qemu_plugin_insn* instruction = nullptr;
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(translation); ++index) {
        instruction = qemu_plugin_tb_get_insn(translation, index);
        block.code.push_back(load<uint32_t>(static_cast<const uint8_t*>(qemu_plugin_insn_data(instruction))));
        if (is_kernel_address(block.start)) watch_kernel_access(instruction, block.code.back());
    }
    block.is_kernel_vector = is_kernel_vector(block, qemu_plugin_tb_get_insn(translation, 0));
    block.ending = ending_of(block.code.back());
    qemu_plugin_register_vcpu_tb_exec_cb(translation, on_block, QEMU_PLUGIN_CB_NO_REGS, &block);
    if (block.ending != Block::Ending::none) {
        qemu_plugin_register_vcpu_insn_exec_inline(instruction, QEMU_PLUGIN_INLINE_ADD_U64, &plugin.branch_reached, 1);
    }
}

// The drivers are modules, so the kernel can boot at full speed. Its first program is the first code below memory.
void wait_for_user_space(qemu_plugin_id_t id, qemu_plugin_tb* translation) {
    if (!std::exchange(plugin.started, true)) add_system_registers(*plugin.board);
    if (plugin.booted || qemu_plugin_tb_vaddr(translation) >= Ram::base) return;
    plugin.booted = true;
    qemu_plugin_reset(id, [](qemu_plugin_id_t again) { qemu_plugin_register_vcpu_tb_trans_cb(again, instrument); });
}

void install(qemu_plugin_id_t id, std::span<char*> arguments) {
    std::map<std::string, std::string> values;
    for (const std::string_view argument : arguments) {
        const size_t equals = argument.find('=');
        values.emplace(argument.substr(0, equals), argument.substr(equals + 1));
    }
    plugin.board.emplace(values["ram"], values["wiring"], values["log"]);
    if (values["turns"] == "on") plugin.turns.emplace();
    qemu_plugin_register_vcpu_tb_trans_cb(id, wait_for_user_space);
}

}  // namespace
}  // namespace cstrace::board

int qemu_plugin_version = 1;

int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t* /*info*/, int argc, char** argv) {
    try {
        cstrace::board::install(id, {argv, static_cast<size_t>(argc)});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "board model: %s\n", error.what());
        return 1;
    }
}
