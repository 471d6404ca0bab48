#include "analysis/index/thread_state.h"

#include <algorithm>

namespace cstrace::analysis {
namespace {

// For each thread. A trace that loses its stack again and again must not take all memory.
constexpr size_t most_found_callers = 100'000;

StackListener& no_stack_listener() {
    static StackListener listener;
    return listener;
}

bool has_image(const decode::Location& location) { return location.binary != nullptr && location.binary->image; }

// An address that execution reached from `block`, or returns to after it.
decode::Location location_near(const decode::Block* block, uint64_t runtime_address) {
    if (block == nullptr) return {nullptr, runtime_address};
    const decode::Location location{block->start.binary, runtime_address - block->start.bias, block->start.bias};
    const bool is_inside =
        location.address == block->end() || !location.binary->image->code_at(location.address).empty();
    return is_inside ? location : decode::Location{nullptr, runtime_address};
}

}  // namespace

ThreadState::ThreadState(Outline& outline, FoundCallers& callers)
    : outline_(outline), callers_(callers), stack_(outline.functions(), no_stack_listener()) {}

void ThreadState::on_run(const decode::Block& block, bool taken) {
    enter(block);
    leave(block, taken);
}

// A gap takes effect only here, so that the end of a trace keeps its stack.
void ThreadState::arrive(const CodePlace& place, const decode::Location* location) {
    if (gap_ != nullptr) {
        // Code of which there is no copy is like code outside a filter: it returns to its caller, or calls back.
        stack_is_lost_ ? stack_.leave_all() : stack_.on_trace_on();
        gap_ = nullptr;
        stack_is_lost_ = false;
        ++gaps_crossed_;
    }
    const size_t found = stack_.callers_found();
    stack_.advance(place, 0);
    if (stack_.callers_found() > found && location != nullptr && callers_.size() < most_found_callers) {
        callers_.try_emplace({stack_.fresh_starts(), found}, *location);
    }
    least_depth_ = std::min(least_depth_, depth());
}

void ThreadState::leave(const decode::Block& block, bool taken) {
    stack_.advance(outline_.place_of(block), block.instructions);
    stack_.end_run(block, taken);
    context_.executed += block.instructions;
    follows_exception_ = taken && block.last.flow == disasm::Flow::exception_return;
    if (context_.exception_level == 0) user_exit_.reset();
    if (!taken) {
        next_ = {block.start.binary, block.end(), block.start.bias};
    } else {
        next_ = block.has_fixed_target() ? std::optional(block.target) : std::nullopt;
    }
}

// The first group settles whatever came before, and the last leaves the stack ready for whatever comes after.
void ThreadState::on_groups(const decode::GroupedRuns& groups) {
    const decode::RunGroup& last = groups.table[groups.ids.back()];
    if (groups.ids.size() < 3 || last.blocks[0]->isa != disasm::Isa::a64) {
        for (const uint32_t id : groups.ids) take_in_full(groups.table[id]);
        return;
    }
    const uint64_t executed = context_.executed + groups.instructions;
    take_in_full(groups.table[groups.ids.front()]);
    const std::span<const uint32_t> middle = groups.ids.subspan(1, groups.ids.size() - 2);
    if (const decode::RunGroup& second = groups.table[middle.front()]; second.branched_from == nullptr) {
        enter(*second.blocks[0]);
    }
    for (const Transition* transition : outline_.reduce(middle, groups.table)) {
        stack_.end_run(*transition->from, transition->taken);
        arrive(transition->place, transition->returned_to != nullptr ? &transition->returned_to->start : nullptr);
    }
    stack_.end_run(*groups.table[middle.back()].back().block, last.branched_from != nullptr);
    take_in_full(last);
    context_.executed = executed;
}

void ThreadState::take_in_full(const decode::RunGroup& group) {
    for (uint32_t index = 0; index < group.size; ++index) ThreadState::on_run(*group.blocks[index], group[index].taken);
}

void ThreadState::on_target(const decode::Block& /*from*/, const decode::Location& to) {
    stack_.on_target(to);
    next_ = to;
}

void ThreadState::on_exception(const decode::Exception& exception) {
    if (context_.exception_level == 0) {
        user_exit_ = exception;
        executed_at_user_exit_ = executed();
    }
    follows_exception_ = true;
    const decode::Location& resume = exception.preferred_return;
    const bool is_at_next = exception.has_return && next_ && next_->runtime_address() == resume.runtime_address();
    if (gap_ != nullptr && (stack_is_lost_ || !is_at_next)) return;
    // A call to where there is no code has a frame too.
    if (is_at_next && !has_image(resume)) stack_.advance(place_of(resume), 0);
    stack_.on_exception(exception);
    if (exception.has_return) next_ = resume;
}

void ThreadState::on_trace_on() {
    if (gap_ == nullptr) stack_.on_trace_on();
}

void ThreadState::on_gap(const decode::Gap& gap) {
    const bool loses_stack = gap.cause != decode::GapCause::missing_code;
    if (gap_ == nullptr || (loses_stack && !stack_is_lost_)) gap_ = &gap;
    stack_is_lost_ |= loses_stack;
}

void ThreadState::enter_next() {
    gap_ = nullptr;
    if (next_) arrive(place_of(*next_), &*next_);
}

CodePlace ThreadState::place_of(const decode::Location& location) {
    constexpr uint32_t no_function = UINT32_MAX;
    if (has_image(location)) return outline_.functions().place_of(location);
    return {location.runtime_address(), no_function, no_function, Role::unnamed};
}

int64_t ThreadState::depth() const {
    return static_cast<int64_t>(stack_.frames().size() - stack_.callers_found() - (stack_.fresh_starts() << 24));
}

std::vector<StackFrame> ThreadState::frames(const decode::Location& current) const {
    using Kind = StackFrame::Kind;
    const std::vector<CallStack::Frame>& calls = stack_.frames();
    const int64_t outermost = depth() - static_cast<int64_t>(calls.size()) + 1;
    std::vector<StackFrame> frames{{Kind::current, current}};
    for (size_t index = calls.size(); index-- > 1;) {
        const CallStack::Frame& call = calls[index];
        if (call.entry == Entry::tail_call) continue;
        frames.back().depth = outermost + static_cast<int64_t>(index);
        if (call.return_address != 0) {
            const Kind kind = call.entry == Entry::call ? Kind::caller : Kind::interrupted;
            frames.push_back({kind, location_near(call.call, call.return_address)});
            continue;
        }
        if (frames.back().kind != Kind::unknown) frames.push_back({Kind::unknown, {}, frames.back().depth});
        if (call.entry == Entry::call && call.call != nullptr) {
            frames.push_back({Kind::caller, {call.call->start.binary, call.call->end(), call.call->start.bias}});
        }
    }
    frames.back().depth = outermost;
    for (size_t found = stack_.callers_found();; ++found) {
        const auto caller = callers_.find({stack_.fresh_starts(), found});
        if (caller == callers_.end()) break;
        frames.push_back({Kind::caller, caller->second, frames.back().depth - 1});
    }
    // The dynamic linker jumps to the program's start, which is then the second frame.
    const auto is_start = [&](size_t index) { return index < calls.size() && calls[index].role == Role::start; };
    const bool is_whole = is_start(0) || is_start(1);
    if (!is_whole && frames.back().kind != Kind::unknown)
        frames.push_back({Kind::unknown, {}, frames.back().depth - 1});
    return frames;
}

}  // namespace cstrace::analysis
