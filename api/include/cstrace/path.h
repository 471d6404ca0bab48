// The path: the instructions that ran, in order.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cstrace/profile.h"

namespace cstrace {
inline namespace v0 {

// One execution of consecutive instructions, of which only the last can be a branch.
struct Run {
    uint64_t number = 0;  // of its first instruction; from 1 in each thread, as `cstrace decode` numbers them
    // Of its CPU's last timestamp before it, or 0. In nanoseconds if the trace gives their rate, and otherwise ticks.
    uint64_t time = 0;
    uint64_t start = 0;
    uint32_t size = 0;  // in bytes
    uint32_t instructions = 0;
    uint32_t binary = 0;
    int32_t tid = -1;        // -1 if the trace has no threads
    int32_t cpu = -1;        // -1 if it is not known
    Flow flow = Flow::none;  // of its last instruction
    bool taken = false;
    // What lies between this run and its thread's last one.
    bool after_exception = false;
    bool after_gap = false;
};

// Each thread's events come in the order that they happened. Arguments are valid only during the call.
class PathListener {
public:
    virtual ~PathListener() = default;

    // Never empty.
    virtual void on_runs(std::span<const Run> runs) = 0;
    // `name` is such as "system call" or "IRQ".
    virtual void on_exception(int32_t /*tid*/, std::string_view /*name*/) {}
    virtual void on_gap(const Gap& /*gap*/) {}
    // Once this is false, there are no more events and the walk returns.
    virtual bool wants_more() const { return true; }
};

}  // namespace v0
}  // namespace cstrace
