#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/calls/call_stack.h"
#include "analysis/index/outline.h"

namespace cstrace::analysis {

// One call in progress. A chain of tail calls is one frame, as it is in the machine.
struct StackFrame {
    enum class Kind : uint8_t {
        current,      // `location` is the next instruction
        caller,       // `location` is the return address
        interrupted,  // by an exception or a signal; `location` is where it resumes
        unknown,      // any number of calls that the trace does not show
    };

    Kind kind = Kind::unknown;
    decode::Location location;  // only an address, if the binary is not known
    int64_t depth = 0;          // as in ThreadState::depth()
};

// The return addresses of calls from before the trace began, which later returns have shown. The key is the number of
// times that the stack had started afresh, and how many such returns came before.
using FoundCallers = std::map<std::pair<uint64_t, size_t>, decode::Location>;

// All that one thread's events so far tell of it. A copy can go on from the same point.
class ThreadState : public decode::PathListener {
public:
    // Both must outlive this and its copies.
    ThreadState(Outline& outline, FoundCallers& callers);

    void on_context(const decode::Context& context) override { context_ = context; }
    void on_run(const decode::Block& block, bool taken) override;
    void on_groups(const decode::GroupedRuns& groups) override;
    void on_target(const decode::Block& from, const decode::Location& to) override;
    void on_exception(const decode::Exception& exception) override;
    void on_trace_on() override;
    void on_timestamp(uint64_t ticks) override { time_ = ticks; }
    void on_gap(const decode::Gap& gap) override;

    // The two halves of on_run(). Between them, the stack is the one that the block runs with.
    void enter(const decode::Block& block) { arrive(outline_.place_of(block), &block.start); }
    void leave(const decode::Block& block, bool taken);
    // As enter(), for the instruction at next(), which the trace does not show as run.
    void enter_next();

    const decode::Context& context() const { return context_; }
    uint64_t executed() const { return context_.executed; }
    std::optional<uint64_t> time() const { return time_; }
    // Where execution would go on, if the trace tells.
    const std::optional<decode::Location>& next() const { return next_; }
    // Since the last run.
    const decode::Gap* pending_gap() const { return gap_; }
    bool follows_exception() const { return follows_exception_; }
    uint64_t gaps_crossed() const { return gaps_crossed_; }
    // The exception with which the thread last left EL0, unless it has been back.
    const std::optional<decode::Exception>& user_exit() const { return user_exit_; }
    uint64_t executed_at_user_exit() const { return executed_at_user_exit_; }

    // Grows with each call, and falls with each return. It falls far where the stack is lost.
    int64_t depth() const;
    // The least depth of a run since the last call of this.
    int64_t take_least_depth() { return std::exchange(least_depth_, INT64_MAX); }
    // Innermost first, for execution that is at `current`.
    std::vector<StackFrame> frames(const decode::Location& current) const;
    size_t size_in_bytes() const { return sizeof *this + stack_.frames().size() * sizeof(CallStack::Frame); }

private:
    void arrive(const CodePlace& place, const decode::Location* location);
    void take_in_full(const decode::RunGroup& group);
    CodePlace place_of(const decode::Location& location);

    Outline& outline_;
    FoundCallers& callers_;
    CallStack stack_;
    decode::Context context_;
    std::optional<uint64_t> time_;
    std::optional<decode::Location> next_;
    std::optional<decode::Exception> user_exit_;
    uint64_t executed_at_user_exit_ = 0;
    const decode::Gap* gap_ = nullptr;
    bool stack_is_lost_ = false;
    bool follows_exception_ = false;
    uint64_t gaps_crossed_ = 0;
    int64_t least_depth_ = INT64_MAX;
};

}  // namespace cstrace::analysis
