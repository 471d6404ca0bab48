// Works out one thread's call stack from its path.
//
// A trace holds no stack pointer, so frames are matched by return address, and by function where that fails: after
// longjmp or a thrown exception. Each run is handled when it arrives, since only then is it known where the branch
// before it led.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/calls/function_table.h"
#include "decode/events.h"

namespace cstrace::analysis {

// How a frame came to be on the stack.
enum class Entry : uint8_t {
    call,
    tail_call,  // it returns together with the frame below
    signal,
    exception,  // a handler in traced privileged code
    underway,   // it was running when the trace started or resumed
    caller,     // as `underway`, but found by a return, so it lay below everything since the stack last started afresh
};

// Hears of one thread's frames. `clock` is the number of its instructions so far.
class StackListener {
public:
    virtual ~StackListener() = default;
    virtual void on_enter(uint32_t /*function*/, Entry /*entry*/, uint64_t /*clock*/) {}
    virtual void on_leave(uint64_t /*clock*/) {}
    // The frames that are left next did not return: the trace has a gap or ends, or the stack is another.
    virtual void on_stack_lost(uint64_t /*clock*/) {}
    virtual void on_shown(bool /*shown*/, uint64_t /*clock*/) {}
    virtual void on_timestamp(uint64_t /*ticks*/, uint64_t /*clock*/) {}
    virtual void on_gap(const decode::Gap& /*gap*/, uint64_t /*clock*/) {}
    virtual void on_exception(const decode::Exception& /*exception*/, uint64_t /*clock*/) {}
    virtual void on_trace_on(uint64_t /*clock*/) {}
    // The thread is back on a CPU.
    virtual void on_switch_in(bool /*after_pause*/, uint64_t /*clock*/) {}
};

class CallStack {
public:
    struct Frame {
        uint32_t function = 0;
        uint32_t region = 0;
        uint64_t return_address = 0;          // 0 if unknown
        const decode::Block* call = nullptr;  // the run that led here, if known
        Entry entry = Entry::call;
        Role role = Role::plain;
        bool has_set_jump = false;
    };

    // The end of a run, with what a call or a return needs of its block at hand.
    struct RunEnd {
        RunEnd() = default;
        RunEnd(const decode::Block& block, bool taken)
            : block(&block), address(block.start.runtime_address() + block.size), flow(block.last.flow), taken(taken) {}

        const decode::Block* block = nullptr;
        uint64_t address = 0;
        disasm::Flow flow = disasm::Flow::none;
        bool taken = false;

        // With no &&, since it is too random to branch on.
        bool calls_or_returns() const {
            return (static_cast<int>(taken) & static_cast<int>(flow != disasm::Flow::jump)) != 0;
        }
    };
    // Runs in a row, inside one function, of which only the last can change the stack.
    struct Stride {
        CodePlace place;
        RunEnd last;  // has no block if the stride is only the start of a block that goes on in another function
        uint32_t instructions = 0;

        bool goes_on_at(const CodePlace& next) const { return next.region == place.region && !last.calls_or_returns(); }
    };

    CallStack(FunctionTable& functions, StackListener& listener) : functions_(functions), listener_(listener) {}

    // Execution has reached `place`, and runs `instructions` in its function.
    void advance(const CodePlace& place, uint32_t instructions) {
        if (place.region != region_ || pending_ != Pending::nothing) arrive(place);
        clock_ += instructions;
    }
    void end_run(const decode::Block& block, bool taken) { end_run({block, taken}); }
    // The same as those two for each of its runs. Returns false, having only arrived at the first, if that left another
    // function on top of the stack: the later runs may then change it too.
    bool follow(const Stride& stride) {
        advance(stride.place, 0);
        if (stride.place.region != region_) [[unlikely]]
            return false;
        clock_ += stride.instructions;
        if (stride.last.block != nullptr) end_run(stride.last);
        return true;
    }
    void on_target(const decode::Location& to) {
        target_ = to.runtime_address();
        target_clock_ = clock_;
    }
    void on_exception(const decode::Exception& exception);
    void on_trace_on();
    void on_gap(const decode::Gap& gap);
    void leave_all();

    const std::vector<Frame>& frames() const { return frames_; }
    uint64_t clock() const { return clock_; }
    StackListener& listener() { return listener_; }
    uint64_t fresh_starts() const { return fresh_starts_; }
    // How many frames of Entry::caller there have been since the last of those.
    size_t callers_found() const { return callers_found_; }

private:
    // What the next run's address has to be read in the light of.
    enum class Pending : uint8_t {
        nothing,
        branch,              // a call or a return
        restart,             // the last run may have left the traced code
        exception,           // with its handler traced, as far as is known yet
        untraced_exception,  // and the trace has restarted since
        lost_signal_return,  // a handler returned into code of which there is no copy
        fresh_start,
    };

    void end_run(const RunEnd& end) {
        last_ = end;
        pending_ = end.calls_or_returns() ? Pending::branch : Pending::nothing;
    }
    void arrive(const CodePlace& place);
    void follow_interruption(const CodePlace& place, Pending pending);
    void follow_branch(const CodePlace& place);
    void follow_jump(const CodePlace& place);
    void follow_return(const CodePlace& place);
    void follow_exception_return(const CodePlace& place);
    void follow_exception(const CodePlace& place, bool handler_traced);
    void follow_restart(const CodePlace& place);
    void land(const CodePlace& place, size_t below);
    bool return_to(const CodePlace& place, bool from_handler);
    void start_afresh(const CodePlace& place);

    size_t chain_base() const;
    void push(const CodePlace& place, Entry entry, uint64_t return_address, const decode::Block* call);
    void replace(size_t index, const CodePlace& place);
    void pop_to(size_t depth);

    FunctionTable& functions_;
    StackListener& listener_;
    std::vector<Frame> frames_;
    uint64_t clock_ = 0;
    uint32_t region_ = 0;  // of the top frame
    Pending pending_ = Pending::fresh_start;
    RunEnd last_;
    uint64_t target_ = 0;  // of the last run, if `target_clock_` is `clock_`
    uint64_t target_clock_ = 0;
    std::optional<uint64_t> resume_;  // where the pending exception returns to
    uint64_t fresh_starts_ = 0;
    size_t callers_found_ = 0;
};

}  // namespace cstrace::analysis
