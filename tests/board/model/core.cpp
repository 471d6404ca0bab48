#include "core.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "qemu_internals.h"

namespace cstrace::board {
namespace {

using etm::Exception;
using Ending = Block::Ending;

constexpr size_t longest_entry_code = 256;  // in blocks
// The driver asks for timestamps as often as they can be had.
constexpr uint64_t timestamp_period = 32;  // in instructions

uint8_t level_in(uint64_t spsr) { return spsr >> 2 & 3; }

// ESR is out of reach, so this goes by the instruction.
Exception fault_of(uint32_t word) {
    const bool loads_or_stores = (word & 0x0a000000) == 0x08000000, maintains_cache = (word & 0xfff80000) == 0xd5080000;
    if (loads_or_stores || maintains_cache) return Exception::data_fault;
    return (word & 0xffe0001f) == 0xd4200000 ? Exception::instruction_debug : Exception::trap;  // BRK
}

}  // namespace

// Within a block, QEMU tells the time only to an onlooker, and as of the last I/O. Instructions make up the rest.
uint64_t System::counter() {
    constexpr int guest_clock = 1;
    constexpr uint64_t nanoseconds_per_tick = 16;
    void* const running = std::exchange(current_cpu, nullptr);
    time_not_running = std::max(time_not_running, qemu_clock_get_ns(guest_clock) - static_cast<int64_t>(instructions));
    current_cpu = running;
    return (instructions + time_not_running) / nanoseconds_per_tick;
}

void Core::begin_while_enabled(const Block& block) {
    // The driver turns an ETM on from its own CPU, so a session starts in the kernel.
    if (now_.number != etm_->session()) now_ = {etm_->session(), system_->kernel_level};

    const bool left_user_space = now_.level == 0 && is_kernel_address(block.start);
    if (!now_.held.empty() || block.is_kernel_vector || left_user_space) {
        now_.held.push_back(&block);
        if (now_.held.size() > longest_entry_code) throw std::logic_error("this kernel's entry code is not understood");
    } else if (now_.tracing || wanted(block.start)) {
        enter(block);
    }
}

void Core::finish_while_enabled(const Block& block) {
    if (now_.number != etm_->session() || !now_.held.empty()) return;
    if (block.ending != Ending::exception_return) {
        now_.block_finished = now_.tracing;
        return;
    }
    now_.level = now_.return_level;
    now_.block = nullptr;
    if (!now_.tracing) return;
    etm_->encoder().atom(true);
    if (etm_->has_exception_return_packet()) etm_->encoder().exception_return();
    emit_context(now_.return_address);
    now_.tracing = wanted(now_.return_address);
}

void Core::saved_exception_state(uint64_t elr, uint64_t spsr) {
    if (interrupted_kernel_) system_->kernel_level = level_in(spsr);
    interrupted_kernel_ = false;
    if (now_.number == etm_->session() && !now_.held.empty()) take_exception(elr);
}

void Core::restored_exception_state(uint64_t elr, uint64_t spsr) {
    now_.return_address = elr;
    now_.return_level = level_in(spsr);
}

bool Core::wanted(uint64_t address) const {
    const bool identity_map_or_hypervisor = now_.level != 0 && !is_kernel_address(address);
    return !identity_map_or_hypervisor && etm_->wants(now_.level, address);
}

void Core::enter(const Block& block) {
    // QEMU also ends blocks where nothing branches. Trace can start or synchronise only after a branch.
    const bool after_branch = !now_.tracing || now_.block_finished;
    if (now_.tracing && now_.block_finished) resolve_branch(block.start);
    if (after_branch && (now_.tracing || wanted(block.start))) {
        const bool synchronise = now_.since_sync >= etm::sync_period;
        if (synchronise) {
            etm_->encoder().async();
            etm_->encoder().trace_info();
            now_.since_sync = 0;
        }
        if (!now_.tracing) etm_->encoder().trace_on();
        if (synchronise || !now_.tracing || thread_ != now_.traced_thread) emit_context(block.start);
        now_.tracing = true;
    }
    now_.block = &block;
    now_.block_finished = false;
    now_.since_sync += etm_->drain();
}

void Core::resolve_branch(uint64_t destination) {
    etm_->encoder().atom(now_.block->ending != Ending::conditional || destination != now_.block->end());
    if (now_.block->ending == Ending::indirect) etm_->encoder().address(destination);
    if (system_->instructions - last_timestamp_ >= timestamp_period) emit_timestamp();
    now_.tracing = wanted(destination);
}

void Core::take_exception(uint64_t elr) {
    const uint64_t vector = now_.held.front()->start;
    const Exception type = exception_type(vector, elr);
    if (now_.tracing && now_.block_finished && now_.block->ending != Ending::system_call) resolve_branch(elr);
    if (now_.tracing) {
        etm_->encoder().exception(type, elr);
        emit_timestamp();
    }
    now_.level = system_->kernel_level;
    now_.tracing = now_.tracing && wanted(vector);
    if (now_.tracing) emit_context(vector);

    // The entry code is never interrupted, so each held block ran to its end, bar the one that is running.
    now_.block_finished = false;
    for (const Block* block : now_.held) {
        enter(*block);
        now_.block_finished = block != now_.held.back() && block->ending != Ending::none;
    }
    now_.held.clear();
}

Exception Core::exception_type(uint64_t vector, uint64_t elr) const {
    constexpr std::array asynchronous{Exception::irq, Exception::fiq, Exception::system_error};
    if (const unsigned slot = vector >> 7 & 3; slot != 0) return asynchronous[slot - 1];
    const Block* block = now_.block;
    if (now_.block_finished && block->ending == Ending::system_call) return Exception::call;
    if (now_.block_finished || block == nullptr || elr < block->start || elr >= block->end()) {
        return Exception::instruction_fault;
    }
    return fault_of(block->code[(elr - block->start) / 4]);
}

void Core::emit_context(uint64_t address) {
    // With VHE, the kernel's write to CONTEXTIDR_EL1 lands in CONTEXTIDR_EL2.
    const bool vhe = system_->kernel_level == 2;
    etm_->encoder().address_with_context(address, etm_->context(now_.level, vhe ? 0 : thread_, vhe ? thread_ : 0));
    now_.traced_thread = thread_;
    emit_timestamp();
}

void Core::emit_timestamp() {
    last_timestamp_ = system_->instructions;
    if (etm_->wants_timestamps()) etm_->encoder().timestamp(system_->counter());
}

}  // namespace cstrace::board
