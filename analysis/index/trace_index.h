// One pass over a trace, after which any instruction of any thread can be reached in a few milliseconds.
//
// The reader's own index says where each stretch of the trace starts. This adds each thread's state at those points.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "analysis/index/excerpt.h"
#include "analysis/input/trace_input.h"
#include "analysis/path/thread_key.h"
#include "decode/path_reader.h"

namespace cstrace::analysis {

class IndexedThread {
public:
    IndexedThread(Outline& outline, ThreadKey key) : key_(key), state_(outline, callers_) {}
    IndexedThread(const IndexedThread&) = delete;
    IndexedThread& operator=(const IndexedThread&) = delete;

    // After its last event.
    const ThreadState& final_state() const { return state_; }
    const decode::Thread& thread() const { return *state_.context().thread; }
    uint64_t instructions() const { return state_.executed(); }
    // Greater for a thread whose last event comes later in the trace.
    uint64_t last_turn() const { return last_turn_; }
    // Instruction numbers between which the thread's timestamps reach `ticks`.
    InstructionRange numbers_around(uint64_t ticks) const;

private:
    friend class TraceIndex;

    struct Checkpoint {
        ThreadState state;
        size_t stretch = 0;  // that goes on from here
        uint64_t shared_gaps = 0;
    };

    ThreadKey key_;
    FoundCallers callers_;
    ThreadState state_;
    uint64_t shared_gaps_ = 0;
    uint64_t last_turn_ = 0;
    std::vector<Checkpoint> checkpoints_{{state_}};
    size_t allowance_ = 0;  // bytes that its next checkpoint may take
};

class TraceIndex {
public:
    // Throws as TraceInput::walk() does. `input` must outlive this.
    explicit TraceIndex(TraceInput& input);

    // Those that ran instructions, in order of creation.
    const std::vector<const IndexedThread*>& threads() const { return threads_that_ran_; }
    const decode::TracedSystem& system() const { return input_.decoder().system(); }
    bool has_privileged_code() const { return has_privileged_code_; }
    // The table moves with each call of excerpt().
    std::span<const decode::RunGroup> groups() const { return reader_->groups(); }

    // Decodes the part of the trace that has the thread's instruction of that number.
    std::unique_ptr<Excerpt> excerpt(const IndexedThread& thread, uint64_t number);

private:
    class Router;
    // The gaps so far that could have been any thread's. A thread learns of them when it next runs.
    struct SharedGaps {
        uint64_t count = 0;
        const decode::Gap* last = nullptr;
    };

    void add_checkpoints(size_t stretch);

    TraceInput& input_;
    std::unique_ptr<decode::PathReader> reader_;
    Outline outline_;
    PerThread<IndexedThread> threads_;
    std::vector<const IndexedThread*> threads_that_ran_;
    std::vector<SharedGaps> shared_gaps_;  // before each stretch
    bool has_privileged_code_ = false;
};

}  // namespace cstrace::analysis
