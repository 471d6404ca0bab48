// The Trace Memory Controller: a circular buffer of frames, in its own memory (ETF) or in the system's (ETR).
#pragma once

#include <utility>
#include <vector>

#include "component.h"
#include "etm/formatter.h"
#include "ram.h"

namespace cstrace::board {

class Tmc : public Component {
public:
    // An ETR is given the memory that it writes to. An ETF is not.
    Tmc(Place place, const Ram* system_memory) : Component(std::move(place)), system_memory_(system_memory) {}

    void after_read(unsigned offset) override;
    void receive(unsigned port, uint8_t trace_id, Bytes trace) override;

private:
    void written(unsigned offset) override;
    void enable();
    void disable();
    void flush();
    void store_frames();
    void show_state() const;

    const Ram* system_memory_;
    std::vector<uint8_t> own_memory_;
    etm::Formatter formatter_;
    std::vector<uint8_t> frames_;

    std::span<uint8_t> buffer_;
    uint64_t base_ = 0;
    uint64_t read_ = 0;
    uint64_t write_ = 0;
    uint64_t unread_ = 0;
    bool running_ = false;
    bool wrapped_ = false;

    // To tell the log of trace that the driver loses without knowing.
    uint64_t stored_ = 0;
    uint64_t refused_ = 0;
    bool looked_at_ = false;
};

}  // namespace cstrace::board
