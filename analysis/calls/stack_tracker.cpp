#include "analysis/calls/stack_tracker.h"

#include <array>
#include <utility>

namespace cstrace::analysis {

void StackTracker::on_context(const decode::Context& context) {
    auto found = threads_.find(thread_key_of(context));
    if (found == threads_.end()) {
        found = threads_.emplace(thread_key_of(context), ThreadState{{functions_, make_listener_(context)}}).first;
    }
    thread_ = &found->second;
    if (context.source >= running_.size()) running_.resize(context.source + 1);
    const bool after_pause = std::exchange(thread_->pauses, context.pauses) != context.pauses;
    const bool moved = std::exchange(thread_->source, context.source) != context.source;
    if (std::exchange(running_[context.source], thread_) != thread_ || moved || after_pause)
        thread_->stack.listener().on_switch_in(after_pause, thread_->stack.clock());
    if (early_gap_ && shown_) thread_->stack.on_gap(*early_gap_);
    early_gap_.reset();
}

void StackTracker::on_run(const decode::Block& block, bool taken) {
    StackTracker::on_runs(std::array{decode::Run{&block, nullptr, taken}});
}

CallStack& StackTracker::stack_for_runs() {
    CallStack& stack = thread_->stack;
    if (std::exchange(thread_->shown, shown_) != shown_) stack.listener().on_shown(shown_, stack.clock());
    return stack;
}

// A branch's target matters only where no run follows it, so the targets within a batch are ignored.
void StackTracker::on_runs(std::span<const decode::Run> runs) {
    CallStack& stack = stack_for_runs();
    for (const decode::Run& run : runs) {
        for_each_part(*run.block,
                      [&](const CodePlace& place, uint32_t instructions) { stack.advance(place, instructions); });
        stack.end_run(*run.block, run.taken);
    }
}

void StackTracker::on_target(const decode::Block& /*from*/, const decode::Location& to) {
    thread_->stack.on_target(to);
}

void StackTracker::on_exception(const decode::Exception& exception) {
    if (thread_ == nullptr) return;
    thread_->stack.on_exception(exception);
    thread_->stack.listener().on_exception(exception, thread_->stack.clock());
}

void StackTracker::on_trace_on() {
    if (thread_ == nullptr) return;
    thread_->stack.on_trace_on();
    thread_->stack.listener().on_trace_on(thread_->stack.clock());
}

void StackTracker::on_timestamp(uint64_t ticks) {
    if (thread_ != nullptr) thread_->stack.listener().on_timestamp(ticks, thread_->stack.clock());
}

void StackTracker::on_gap(const decode::Gap& gap) {
    if (thread_ == nullptr) {
        if (!early_gap_) early_gap_ = gap;
    } else if (concerns_one_thread(gap)) {
        thread_->stack.on_gap(gap);
    } else {
        for (auto& [key, thread] : threads_) thread.stack.on_gap(gap);
    }
}

void StackTracker::finish() {
    for (auto& [key, thread] : threads_) thread.stack.leave_all();
}

StackTracker::FunctionPart StackTracker::part_of(const decode::Location& start, uint32_t instructions,
                                                 disasm::Isa isa) {
    const disasm::Symbol* symbol = start.binary->image->symbol_at(start.address);
    FunctionPart part{functions_.place_of(start), instructions};
    if (symbol == nullptr || isa == disasm::Isa::t32) return part;
    const uint64_t inside = (symbol->address + symbol->size - start.address + 3) / 4;
    if (inside >= instructions) return part;

    part.instructions = inside;
    const decode::Location rest{start.binary, start.address + 4 * inside, start.bias};
    later_parts_.push_back(part_of(rest, instructions - inside, isa));
    part.next = later_parts_.size();
    return part;
}

}  // namespace cstrace::analysis
