#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "decode/events.h"

namespace cstrace::analysis {

// Names one sequence of instructions: a thread, or a CPU where the trace has no threads. The idle threads all
// have the ID 0, so they too are told apart by CPU. Keys sort in order of creation.
using ThreadKey = std::pair<uint32_t, size_t>;

inline ThreadKey thread_key_of(const decode::Context& context) {
    return {context.thread->id, context.thread->tid > 0 ? 0 : context.source};
}

// Whether a gap lies in the current thread's own path. Lost bytes could have been any thread's.
inline bool concerns_one_thread(const decode::Gap& gap) {
    using enum decode::GapCause;
    return gap.cause == missing_code || gap.cause == wrong_code || gap.cause == ambiguous_mapping ||
           gap.cause == unknown_thread;
}

template <typename State>
using PerThread = std::map<ThreadKey, State>;

}  // namespace cstrace::analysis
