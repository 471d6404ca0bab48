// A traced process as GDB's target. Each thread has a position of its own, since a trace gives threads no common order.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/index/cursor.h"
#include "gdbserver/invented_stack.h"
#include "gdbserver/modules.h"
#include "gdbserver/process_choice.h"

namespace cstrace::gdbserver {

struct Motion {
    analysis::Direction direction = analysis::Direction::forward;
    bool is_step = false;
    // A step goes on for as long as it stays at these addresses.
    uint64_t range_start = 0;
    uint64_t range_end = 0;
};

struct Halt {
    enum class Reason : uint8_t {
        step,
        breakpoint,
        limit,      // of the thread's trace
        obstacle,   // that `message` explains
        interrupt,  // by the user
        libraries,  // have changed. The motion has stopped short, and GDB will ask for it again.
    };

    Reason reason = Reason::step;
    std::string message;
};

class Target {
public:
    // Threads are named by their index here.
    struct Thread {
        const analysis::IndexedThread* path = nullptr;
        uint64_t id = 0;  // in the protocol
        std::string name;
        std::optional<uint64_t> position;  // none: the end
    };

    // Throws if the process ends in AArch32 code. `index` must outlive this.
    Target(analysis::TraceIndex& index, const ChosenProcess& process);

    const std::vector<Thread>& threads() const { return threads_; }
    size_t first_thread() const { return first_thread_; }
    Modules& modules() { return modules_; }

    // Both references hold until another thread is asked for.
    const analysis::Cursor& cursor(size_t thread) { return cursor_of(thread); }
    const InventedStack& stack(size_t thread);
    // As many of the bytes as are known.
    std::string read_memory(uint64_t address, size_t size);

    void add_breakpoint(uint64_t address) { breakpoints_[address] = modules_.locate(address).binary; }
    void remove_breakpoint(uint64_t address) { breakpoints_.erase(address); }
    Halt move(size_t thread, const Motion& motion, const std::function<bool()>& is_interrupted);
    // For any other way to move. True if that changes the libraries.
    bool place(size_t thread, const std::function<void(analysis::Cursor&)>& seek);

    bool stops_at_gaps = true;
    bool steps_into_handlers = false;

private:
    analysis::Cursor& cursor_of(size_t thread);
    Halt step(analysis::Direction direction, analysis::Goal& goal);
    Halt halt_for(analysis::Stop stop, analysis::Direction direction);

    analysis::TraceIndex& index_;
    std::vector<Thread> threads_;
    size_t first_thread_;
    Modules modules_;
    std::map<uint64_t, const decode::Binary*> breakpoints_;

    // One thread at a time has a cursor, so that memory does not grow with their number.
    size_t current_ = 0;
    std::optional<analysis::Cursor> cursor_;
    std::optional<InventedStack> stack_;
};

// For the user, on one line.
std::string describe(const decode::Gap& gap);

}  // namespace cstrace::gdbserver
