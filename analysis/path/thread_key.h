#pragma once

#include <map>

#include "decode/events.h"

namespace cstrace::analysis {

using decode::thread_key_of;
using decode::ThreadKey;

// Whether a gap lies in the current thread's own path. Lost bytes could have been any thread's.
inline bool concerns_one_thread(const decode::Gap& gap) {
    using enum decode::GapCause;
    return gap.cause == missing_code || gap.cause == wrong_code || gap.cause == ambiguous_mapping ||
           gap.cause == unknown_thread;
}

template <typename State>
using PerThread = std::map<ThreadKey, State>;

}  // namespace cstrace::analysis
