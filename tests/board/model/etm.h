// The registers of an ETMv4: what the driver has asked to be traced, and how.
#pragma once

#include <utility>
#include <vector>

#include "component.h"
#include "etm/encoder.h"

namespace cstrace::board {

class Etm : public Component {
public:
    using Component::Component;

    // Has a new value each time that tracing is turned on, and is 0 while it is off.
    unsigned session() const { return enabled_ ? sessions_ : 0; }

    // By exception level and include ranges. Start/stop filters are not modelled.
    virtual bool wants(unsigned exception_level, uint64_t address) const;
    virtual bool has_exception_return_packet() const { return true; }
    bool wants_timestamps() const { return (config_ & etm::config::timestamps) != 0; }
    // With only the IDs that are traced.
    etm::Context context(uint8_t exception_level, uint32_t contextidr_el1, uint32_t contextidr_el2) const;

    etm::Encoder<>& encoder() { return encoder_; }
    // Sends on the packets that the encoder has finished, and returns their size.
    size_t drain();
    // Sends on the atoms that wait for their neighbours, too.
    void flush();

private:
    struct Range {
        uint64_t first;
        uint64_t last;
        uint32_t excluded_levels;
    };

    void written(unsigned offset) override;
    void enable();

    etm::Encoder<> encoder_;
    bool enabled_ = false;
    unsigned sessions_ = 0;
    uint32_t config_ = 0;
    uint32_t excluded_levels_ = 0;
    std::vector<Range> ranges_;
};

}  // namespace cstrace::board
