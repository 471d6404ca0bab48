#include "component.h"

#include <utility>

namespace cstrace::board {
namespace {

constexpr unsigned claim_set = 0xfa0, claim_clear = 0xfa4;
constexpr uint32_t implemented_claim_tags = 0xf;
constexpr unsigned funnel_control = 0x000, replicator_filter = 0x000;

}  // namespace

Component::Component(Place place) : place_(std::move(place)) {
    if (!place_.registers.empty()) claim_tags_ = get(claim_clear);
}

void Component::after_write(unsigned offset) {
    if (offset != claim_set && offset != claim_clear) return written(offset);
    claim_tags_ = offset == claim_set ? claim_tags_ | get(offset) : claim_tags_ & ~get(offset);
    set(claim_set, implemented_claim_tags);
    set(claim_clear, claim_tags_);
}

void Component::send(unsigned output, uint8_t trace_id, Bytes trace) const {
    if (output < outputs_.size()) outputs_[output].to->receive(outputs_[output].port, trace_id, trace);
}

void StaticFunnel::receive(unsigned /*port*/, uint8_t trace_id, Bytes trace) { send(0, trace_id, trace); }

void Funnel::receive(unsigned port, uint8_t trace_id, Bytes trace) {
    if ((get(funnel_control) >> port & 1) != 0) send(0, trace_id, trace);
}

void Replicator::receive(unsigned /*port*/, uint8_t trace_id, Bytes trace) {
    for (unsigned output = 0; output < 2; ++output) {
        const uint32_t discarded_groups = get(replicator_filter + 4 * output);
        if ((discarded_groups >> (trace_id >> 4) & 1) == 0) send(output, trace_id, trace);
    }
}

void Tpiu::written(unsigned offset) {
    if (offset == ffcr) set(ffcr, get(ffcr) & ~ffcr_flush);
}

}  // namespace cstrace::board
