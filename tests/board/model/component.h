// CoreSight components, and those among them that only route trace.
//
// Their registers are plain guest memory. The model hears of each access straight after it, on the same thread, and
// puts the page right before the driver's next instruction runs.
#pragma once

#include <cstdint>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace cstrace::board {

constexpr uint64_t page_size = 4096;

class Component {
public:
    struct Place {
        std::string name;
        std::span<uint8_t> registers;  // empty if it has none
        std::ostream* log;
    };

    explicit Component(Place place);
    virtual ~Component() = default;

    const std::string& name() const { return place_.name; }
    void connect_next_output(Component& to, unsigned port) { outputs_.push_back({&to, port}); }

    void after_write(unsigned offset);
    virtual void after_read(unsigned /*offset*/) {}
    virtual void receive(unsigned /*port*/, uint8_t /*trace_id*/, Bytes /*trace*/) {}

protected:
    virtual void written(unsigned /*offset*/) {}

    uint32_t get(unsigned offset) const { return load<uint32_t>(&place_.registers[offset]); }
    uint64_t get64(unsigned offset) const { return load<uint64_t>(&place_.registers[offset]); }
    void set(unsigned offset, uint32_t value) const { std::memcpy(&place_.registers[offset], &value, sizeof value); }
    void send(unsigned output, uint8_t trace_id, Bytes trace) const;
    // Starts a line of the log, in which numbers are hexadecimal.
    std::ostream& log() const { return *place_.log << name() << ' '; }

private:
    struct Link {
        Component* to;
        unsigned port;
    };

    Place place_;
    std::vector<Link> outputs_;
    uint32_t claim_tags_ = 0;
};

class StaticFunnel : public Component {
public:
    using Component::Component;
    void receive(unsigned port, uint8_t trace_id, Bytes trace) override;
};

// Passes only the inputs that the driver has opened.
class Funnel : public Component {
public:
    using Component::Component;
    void receive(unsigned port, uint8_t trace_id, Bytes trace) override;
};

// Passes a trace ID to each output that does not filter it out.
class Replicator : public Component {
public:
    using Component::Component;
    void receive(unsigned port, uint8_t trace_id, Bytes trace) override;
};

// Nothing listens on its pins.
class Tpiu : public Component {
public:
    using Component::Component;

private:
    void written(unsigned offset) override;
};

// The formatter control register of a TPIU or TMC.
constexpr unsigned ffcr = 0x304;
constexpr uint32_t ffcr_flush = 1 << 6, ffcr_stop_on_flush = 1 << 12;

}  // namespace cstrace::board
