// An ETE: an ETM whose registers are system registers, and which the CPU's TRFCR can silence.
#pragma once

#include "etm.h"

namespace cstrace::board {

class Ete : public Etm {
public:
    using Etm::Etm;

    // By the offset that the register has in an ETM's page.
    uint64_t read(unsigned offset) const { return is_wide(offset) ? get64(offset) : get(offset); }
    void write(unsigned offset, uint64_t value) {
        set(offset, value);
        if (is_wide(offset)) set(offset + 4, value >> 32);
        after_write(offset);
    }

    uint64_t trfcr() const { return trfcr_; }
    void set_trfcr(uint64_t value) { trfcr_ = value; }

    bool wants(unsigned exception_level, uint64_t address) const override {
        constexpr uint64_t e0tre = 1, extre = 2;
        return (trfcr_ & (exception_level == 0 ? e0tre : extre)) != 0 && Etm::wants(exception_level, address);
    }
    bool has_exception_return_packet() const override { return false; }

private:
    // The address and context comparators have 64 bits.
    static bool is_wide(unsigned offset) { return offset >= 0x400 && offset < 0x680; }

    uint64_t trfcr_ = 0;
};

}  // namespace cstrace::board
