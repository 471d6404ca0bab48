// The Trace Buffer Extension in fill mode: it writes one CPU's unformatted trace through the kernel's page tables,
// stops at its limit even in mid-packet, and interrupts the CPU a little later.
#pragma once

#include <utility>

#include "component.h"
#include "ram.h"

namespace cstrace::board {

class Trbe : public Component {
public:
    Trbe(Place place, const Ram& ram, int cpu) : Component(std::move(place)), ram_(&ram), cpu_(cpu) {}

    // A register's offset is 8 times the op2 of its encoding.
    uint64_t read(unsigned offset) const { return get64(offset); }
    void write(unsigned offset, uint64_t value, void* env);
    void receive(unsigned port, uint8_t trace_id, Bytes trace) override;

    // Counts down to the interrupt.
    void spend(size_t instructions) {
        if (until_interrupt_ > 0) count_down(instructions);
    }

private:
    void set64(unsigned offset, uint64_t value) const;
    void enable(uint64_t limit_register, void* env);
    void stop(uint64_t status);
    void count_down(size_t instructions);
    void update_interrupt() const;
    std::span<uint8_t> translate(uint64_t address) const;

    const Ram* ram_;
    int cpu_;
    void* env_ = nullptr;
    int mmu_index_ = 0;  // the kernel's translation regime
    bool enabled_ = false;
    std::span<uint8_t> page_;  // the one that TRBPTR is in, once translated
    int64_t until_interrupt_ = 0;
    uint64_t stored_ = 0;
    uint64_t discarded_ = 0;
};

}  // namespace cstrace::board
