#include "trbe.h"

#include <stdexcept>

#include "qemu_internals.h"

namespace cstrace::board {
namespace {

constexpr unsigned trblimitr = 0x00, trbptr = 0x08, trbbaser = 0x10, trbsr = 0x18, trbidr = 0x38;
constexpr uint64_t limit_enable = 1, limit_modes = 0x3e, limit_fill_without_trigger = 0x18;
constexpr uint64_t status_filled = 1, status_stopped = 1 << 17, status_wrap = 1 << 20, status_irq = 1 << 22,
                   status_stage_1_abort = 36U << 26;
constexpr int64_t interrupt_delay = 100;  // in instructions

constexpr uint64_t page_of(uint64_t address) { return address & ~(page_size - 1); }

}  // namespace

void Trbe::set64(unsigned offset, uint64_t value) const {
    set(offset, value);
    set(offset + 4, value >> 32);
}

void Trbe::write(unsigned offset, uint64_t value, void* env) {
    const bool enabled = offset == trblimitr ? (value & limit_enable) != 0 : enabled_;
    if (offset == trbidr || (enabled_ && enabled)) return;  // while enabled, it ignores being programmed
    if (enabled) {
        enable(value, env);
    } else if (enabled_) {
        log() << ((get64(trbsr) & status_wrap) != 0 ? "filled" : "off") << " bytes=" << std::exchange(stored_, 0)
              << " discarded=" << std::exchange(discarded_, 0) << std::endl;
    }
    enabled_ = enabled;
    set64(offset, value);
    if (offset != trbsr) return;
    until_interrupt_ = 0;
    update_interrupt();
}

void Trbe::enable(uint64_t limit_register, void* env) {
    if ((limit_register & limit_modes) != limit_fill_without_trigger) {
        throw std::logic_error("only the TRBE's fill mode is modelled");
    }
    const uint64_t base = get64(trbbaser);
    log() << "on base=" << base << " pointer=+" << get64(trbptr) - base << " limit=+" << page_of(limit_register) - base
          << std::endl;
    env_ = env;
    mmu_index_ = arm_mmu_idx(env);
    page_ = {};
}

void Trbe::receive(unsigned /*port*/, uint8_t /*trace_id*/, Bytes trace) {
    for (; !trace.empty() && enabled_ && (get64(trbsr) & status_stopped) == 0; trace = trace.subspan(1)) {
        uint64_t pointer = get64(trbptr);
        if (page_.empty()) page_ = translate(page_of(pointer));
        if (page_.empty()) {
            stop(status_stage_1_abort);
            break;
        }
        page_[pointer++ % page_size] = trace.front();
        ++stored_;
        if (pointer % page_size == 0) page_ = {};
        if (pointer == page_of(get64(trblimitr))) {
            pointer = get64(trbbaser);
            stop(status_wrap | status_filled);
        }
        set64(trbptr, pointer);
    }
    discarded_ += trace.size();
}

void Trbe::stop(uint64_t status) {
    set64(trbsr, get64(trbsr) | status | status_stopped | status_irq);
    until_interrupt_ = interrupt_delay;
}

// QEMU forbids raising an interrupt from within a block, so the CPU does it between two.
void Trbe::count_down(size_t instructions) {
    until_interrupt_ -= static_cast<int64_t>(instructions);
    if (until_interrupt_ > 0) return;
    until_interrupt_ = 0;
    async_run_on_cpu(
        qemu_get_cpu(cpu_), [](void* /*cpu*/, void* self) { static_cast<Trbe*>(self)->update_interrupt(); }, this);
}

// The GIC's inputs are its shared interrupts, and then 32 private ones for each CPU.
void Trbe::update_interrupt() const {
    constexpr int shared_interrupts = 256, interrupt_id = 31;
    static void* const gic = object_resolve_path_type("", "arm-gicv3", nullptr);
    const bool raised = until_interrupt_ == 0 && (get64(trbsr) & status_irq) != 0;
    qemu_set_irq(qdev_get_gpio_in(gic, shared_interrupts + 32 * cpu_ + interrupt_id), raised ? 1 : 0);
}

std::span<uint8_t> Trbe::translate(uint64_t address) const {
    std::array<uint64_t, 32> result{}, fault{};  // larger than QEMU's; the physical address is the second word
    if (get_phys_addr(env_, address, 1, mmu_index_, result.data(), fault.data())) return {};
    return ram_->at(result[1], page_size);
}

}  // namespace cstrace::board
