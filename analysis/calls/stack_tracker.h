#pragma once

#include <functional>
#include <vector>

#include "analysis/calls/call_stack.h"
#include "analysis/path/block_cache.h"
#include "analysis/path/selection.h"
#include "analysis/path/thread_key.h"

namespace cstrace::analysis {

// Keeps a call stack for each thread of one walk.
class StackTracker : public SelectionListener {
public:
    // Asked once for each thread.
    using MakeListener = std::function<StackListener&(const decode::Context&)>;

    StackTracker(FunctionTable& functions, MakeListener make_listener)
        : functions_(functions), make_listener_(std::move(make_listener)) {}

    void on_context(const decode::Context& context) override;
    void on_run(const decode::Block& block, bool taken) override;
    void on_runs(std::span<const decode::Run> runs) override;
    void on_target(const decode::Block& from, const decode::Location& to) override;
    void on_exception(const decode::Exception& exception) override;
    void on_trace_on() override;
    void on_timestamp(uint64_t ticks) override;
    void on_gap(const decode::Gap& gap) override;
    void on_shown(bool shown) override { shown_ = shown; }

    // Leaves the frames that are still open at the end of the walk.
    void finish();

protected:
    const CallStack& current() const { return thread_->stack; }
    bool shown() const { return shown_; }
    // The present thread's stack, whose listener has been told whether what follows is shown.
    CallStack& stack_for_runs();
    // Calls `visit(place, instructions)` for each function that `block` runs through.
    template <typename Visit>
    void for_each_part(const decode::Block& block, Visit visit) {
        const FunctionPart& first =
            parts_.get(block, [this, &block] { return part_of(block.start, block.instructions, block.isa); });
        visit(first.place, first.instructions);
        for (uint32_t next = first.next; next != 0; next = later_parts_[next - 1].next)
            visit(later_parts_[next - 1].place, later_parts_[next - 1].instructions);
    }

private:
    struct ThreadState {
        CallStack stack;
        bool shown = true;
        size_t source = 0;  // as in its last context
        uint32_t pauses = 0;
    };
    // The part of a block that lies in one function. Hand-written code can fall through into the next.
    struct FunctionPart {
        CodePlace place;
        uint32_t instructions = 0;
        uint32_t next = 0;  // index into `later_parts_`, plus 1
    };

    FunctionPart part_of(const decode::Location& start, uint32_t instructions, disasm::Isa isa);

    FunctionTable& functions_;
    MakeListener make_listener_;
    PerThread<ThreadState> threads_;
    ThreadState* thread_ = nullptr;
    std::vector<const ThreadState*> running_;  // by source
    bool shown_ = true;
    std::optional<decode::Gap> early_gap_;  // a gap that came before the first context
    BlockCache<FunctionPart> parts_;
    std::vector<FunctionPart> later_parts_;
};

}  // namespace cstrace::analysis
