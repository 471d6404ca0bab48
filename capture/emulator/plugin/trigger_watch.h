// Watches one process for calls of the trigger's function. A call that fires it ends its thread's fragment.
#pragma once

#include <map>

#include "capture/emulator/plugin/code_map.h"
#include "capture/emulator/plugin/thread_tracer.h"

namespace cstrace::capture::qemu {

class TriggerWatch {
public:
    explicit TriggerWatch(const Channel& channel) : channel_(channel) {}

    // For a block that is being translated, and has been described. These two are not thread-safe.
    bool is_entry(uint64_t start, const CodeMap& code, Slot& slot);
    // `code` is the block's, in the guest's memory.
    bool may_follow_call(uint64_t start, const uint32_t* code) const;

    // As a thread enters such blocks.
    void on_entry(uint64_t start, ThreadTracer& tracer) const;
    void on_return(uint64_t start, ThreadTracer& tracer) const;

private:
    void fire(uint64_t call_time, ThreadTracer& tracer) const;

    const Channel& channel_;
    std::map<uint64_t, uint32_t> entries_;  // the ID of the mapping, by address
};

}  // namespace cstrace::capture::qemu
