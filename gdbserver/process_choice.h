// Which of a trace's processes to debug, and in which thread to start.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/index/cursor.h"

namespace cstrace::gdbserver {

struct ChosenProcess {
    std::vector<const analysis::IndexedThread*> threads;
    size_t first_thread = 0;  // index into those
    size_t other_processes = 0;
};

// Among the threads with that ID and with a chosen binary: one that crashed, or else the last to run. Throws if there
// is none.
ChosenProcess choose_process(const analysis::TraceIndex& index, std::optional<uint64_t> tid,
                             const analysis::BinaryChoice& binaries);

// The position of the crash. If the kernel was traced, it is the first instruction of the kernel's handler.
uint64_t crash_position(const analysis::Cursor& cursor);
// "a data fault" or "a call of abort", if that is how the thread's trace ends. Otherwise empty.
std::string crash_of(const analysis::IndexedThread& thread);

}  // namespace cstrace::gdbserver
