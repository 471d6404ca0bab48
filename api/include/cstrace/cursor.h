// Moves through one thread's path, in either direction.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cstrace/profile.h"

namespace cstrace {
inline namespace v0 {

// One execution of one instruction.
struct Position {
    uint64_t number = 0;  // as Run::number
    uint64_t time = 0;    // of the thread's last timestamp before it, or 0; in the unit of Run::time
    uint32_t binary = 0;
    uint64_t address = 0;
    int32_t cpu = -1;  // -1 if it is not known
    // What lies between this instruction and the one before.
    bool after_exception = false;  // or a return from one
    bool after_gap = false;
};

// A call in progress, and where it goes on. A chain of tail calls is one frame, as it is in the machine.
// `unknown_binary` with the address 0 stands for any number of calls that the trace does not show.
struct Frame {
    uint32_t binary = unknown_binary;
    uint64_t address = 0;
    bool in_call = false;  // `address` is a return address, so the call's own line is that of `address - 1`
};

// It keeps its Trace's input open. A Trace and all its cursors are for one thread at a time.
class Cursor {
public:
    Cursor(Cursor&& other) noexcept;
    Cursor& operator=(Cursor&& other) noexcept;
    ~Cursor();

    // Its instructions are numbered from 1 to Thread::instructions.
    const Thread& thread() const;
    Position position() const;
    // Innermost first, starting with the position itself.
    std::vector<Frame> stack() const;

    // Throws std::out_of_range if the thread has no such instruction.
    void seek(uint64_t number);
    // To the first instruction whose time is at least `time`. False, and stays, if there is none.
    bool seek_time(uint64_t time);
    // Goes back if `instructions` is negative. False, and stays, if the thread has not that many left.
    bool step(int64_t instructions = 1);

private:
    friend class Trace;
    struct State;
    explicit Cursor(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

}  // namespace v0
}  // namespace cstrace
