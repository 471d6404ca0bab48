// From the types of the layers below to those of the public headers.
#pragma once

#include <unordered_map>

#include "analysis/coverage/coverage.h"
#include "cstrace/trace.h"
#include "decode/profile.h"
#include "tracefile/trace.h"

namespace cstrace {

struct Profile::Data {
    decode::Profile counts;
};

namespace api {

constexpr Flow public_flow(disasm::Flow flow) {
    static_assert(static_cast<int>(disasm::Flow::exception_return) == static_cast<int>(Flow::exception_return));
    return flow <= disasm::Flow::exception_return ? static_cast<Flow>(flow) : Flow::none;
}

inline uint64_t public_time(const tracefile::Trace& trace, uint64_t ticks) {
    return trace.clock ? trace.clock->nanoseconds(ticks) : ticks;
}

std::vector<Gap> public_gaps(const decode::GapCounts& gaps);
Coverage public_coverage(const analysis::Coverage& coverage);
// `image` may be null.
Location location_in(const disasm::Image* image, uint64_t address);

// Finds the binaries of a trace's events in its profile.
class BinaryIndices {
public:
    // `profile` must outlive this.
    explicit BinaryIndices(const decode::Profile& profile) : profile_(profile) {}

    uint32_t of(const decode::Binary* binary) { return binary == last_ ? last_index_ : look_up(binary); }

private:
    uint32_t look_up(const decode::Binary* binary);

    const decode::Profile& profile_;
    std::unordered_map<const decode::Binary*, uint32_t> indices_;
    const decode::Binary* last_ = nullptr;
    uint32_t last_index_ = unknown_binary;
};

}  // namespace api
}  // namespace cstrace
