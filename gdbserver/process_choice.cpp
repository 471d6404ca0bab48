#include "gdbserver/process_choice.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "decode/memory/traced_system.h"

namespace cstrace::gdbserver {
namespace {

decode::Context in_user_space(const analysis::IndexedThread& thread) {
    decode::Context context = thread.final_state().context();
    context.exception_level = 0;
    return context;
}

bool maps_any(const decode::TracedSystem& system, const analysis::IndexedThread& thread,
              const analysis::BinaryChoice& binaries) {
    return std::ranges::any_of(system.spaces_of(in_user_space(thread)), [&](const decode::AddressSpace* space) {
        return std::ranges::any_of(space->regions(), [&](const decode::Region& region) {
            return binaries.selects(region.code->locate(region.start).binary->path);
        });
    });
}

}  // namespace

uint64_t crash_position(const analysis::Cursor& cursor) {
    const analysis::ThreadState& end = cursor.thread().final_state();
    if (!end.user_exit() || crash_of(cursor.thread()).empty()) return cursor.last_number();
    return std::min(end.executed_at_user_exit() + 1, cursor.last_number());
}

// Any thread may be stopped in a page fault when another ends the process, so this is only the likeliest reading.
std::string crash_of(const analysis::IndexedThread& thread) {
    analysis::ThreadState state = thread.final_state();
    if (const std::optional<decode::Exception>& exception = state.user_exit()) {
        const std::string_view name = exception->name;
        if (name.ends_with("fault") || name == "trap")
            return fmt::format("{} {}", name[0] == 'a' || name[0] == 'i' ? "an" : "a", name);
    }
    state.enter_next();
    const std::optional<decode::Location>& next = state.next();
    std::string found;
    for (const analysis::StackFrame& frame : state.frames(next.value_or(decode::Location()))) {
        const decode::Binary* binary = frame.location.binary;
        if (binary == nullptr || !binary->image) continue;
        const disasm::Symbol* symbol = binary->image->symbol_at(frame.location.address - 4);
        if (symbol != nullptr && (symbol->name == "abort" || symbol->name == "raise")) {
            found = fmt::format("a call of {}", symbol->name);
        }
    }
    return found;
}

ChosenProcess choose_process(const analysis::TraceIndex& index, std::optional<uint64_t> tid,
                             const analysis::BinaryChoice& binaries) {
    const decode::TracedSystem& system = index.system();
    const analysis::IndexedThread* first = nullptr;
    std::tuple<bool, bool, uint64_t> best;
    std::set<int32_t> tids;
    for (const analysis::IndexedThread* thread : index.threads()) {
        tids.insert(thread->thread().tid);
        if (tid && static_cast<int64_t>(*tid) != thread->thread().tid) continue;
        if (!binaries.names.empty() && !maps_any(system, *thread, binaries)) continue;
        // QEMU does not show a branch to unmapped memory, so that thread is only seen to be running at the end.
        const bool was_running = system.trace().origin.emulated && !thread->final_state().user_exit();
        const std::tuple rank(!crash_of(*thread).empty(), was_running, thread->last_turn());
        if (first != nullptr && rank < best) continue;
        first = thread;
        best = rank;
    }
    if (first == nullptr) {
        if (index.threads().empty()) fail("no thread ran in {}", system.trace().path);
        if (tid && !tids.contains(static_cast<int32_t>(*tid))) {
            fail("the trace has no thread {}; `cstrace info` lists its threads", *tid);
        }
        fail("no traced process has {}; `cstrace info` lists the binaries", join(binaries.names, " or "));
    }

    // Each core of a snapshot has a memory of its own, though it is usually the same one.
    const auto process_of = [&](const analysis::IndexedThread* thread) {
        return system.trace().memories.empty() ? &system.processes().process_of(thread->thread()) : nullptr;
    };
    ChosenProcess chosen;
    std::set<const decode::Process*> processes;
    for (const analysis::IndexedThread* thread : index.threads()) {
        processes.insert(process_of(thread));
        if (thread == first) chosen.first_thread = chosen.threads.size();
        if (process_of(thread) == process_of(first)) chosen.threads.push_back(thread);
    }
    chosen.other_processes = processes.size() - 1;
    return chosen;
}

}  // namespace cstrace::gdbserver
