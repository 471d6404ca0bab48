#include "analysis/calls/call_stack.h"

#include <utility>

namespace cstrace::analysis {
namespace {

// A longer chain of tail calls keeps replacing its last frame, or threaded interpreters would have endless stacks.
constexpr size_t max_tail_calls = 4;
// Code that calls and never returns must not take all memory.
constexpr size_t max_frames = size_t{1} << 20;

bool is_handler(Entry entry) { return entry == Entry::signal || entry == Entry::exception; }

// Whether the block ends in execve or execveat. To the trace, a new program looks just like a signal handler.
bool ends_in_exec(const decode::Block& block) {
    constexpr uint32_t mov_w8 = 0x52800008, mov_mask = 0x7fe0001f, execve = 221, execveat = 281;
    const Bytes code = block.start.binary->image->code_at(block.start.address);
    if (block.isa != disasm::Isa::a64 || code.size() < block.size) return false;
    if (!disasm::a64::is_system_call(load<uint32_t>(&code[block.size - 4]))) return false;
    for (size_t end = block.size; end >= 4; end -= 4) {
        const auto word = load<uint32_t>(&code[end - 4]);
        const uint32_t number = (word >> 5) & 0xffff;
        if ((word & mov_mask) == mov_w8) return number == execve || number == execveat;
    }
    return false;
}

}  // namespace

void CallStack::on_exception(const decode::Exception& exception) {
    const decode::Location& resume = exception.preferred_return;
    const bool has_code = exception.has_return && resume.binary != nullptr && resume.binary->image;
    if (pending_ != Pending::nothing && has_code) arrive(functions_.place_of(resume));
    if (frames_.empty() || pending_ == Pending::lost_signal_return) return;
    // In a Cortex-M's tail chain, one handler has returned and the next takes over its return address.
    if (!exception.has_return && pending_ == Pending::branch && last_.flow != disasm::Flow::call &&
        frames_[chain_base()].entry == Entry::exception) {
        resume_ = frames_[chain_base()].return_address;
        pop_to(chain_base());
        pending_ = Pending::exception;
        return;
    }
    resume_ = exception.has_return ? std::optional(resume.runtime_address()) : std::nullopt;
    pending_ = Pending::exception;
}

void CallStack::on_trace_on() {
    if (pending_ == Pending::exception) pending_ = Pending::untraced_exception;
    if (pending_ == Pending::nothing || pending_ == Pending::branch) pending_ = Pending::restart;
}

void CallStack::on_gap(const decode::Gap& gap) {
    // The signal trampoline lies in the vdso, which recordings often lack, and it only resumes what was interrupted.
    const bool leaves_handler = pending_ == Pending::branch && last_.flow == disasm::Flow::function_return &&
                                frames_[chain_base()].entry == Entry::signal;
    if (leaves_handler && gap.cause == decode::GapCause::missing_code) {
        pending_ = Pending::lost_signal_return;
    } else {
        leave_all();
    }
    listener_.on_gap(gap, clock_);
}

void CallStack::leave_all() {
    if (!frames_.empty()) listener_.on_stack_lost(clock_);
    pop_to(0);
    pending_ = Pending::fresh_start;
}

void CallStack::arrive(const CodePlace& place) {
    const Pending pending = std::exchange(pending_, Pending::nothing);
    if (pending == Pending::branch) [[likely]] {
        follow_branch(place);
    } else if (pending != Pending::nothing) {
        follow_interruption(place, pending);
    }
    if (frames_.empty() || frames_.size() > max_frames) start_afresh(place);
    if (place.region != region_) follow_jump(place);
}

void CallStack::follow_interruption(const CodePlace& place, Pending pending) {
    switch (pending) {
    case Pending::nothing:
    case Pending::branch: break;
    case Pending::restart: follow_restart(place); break;
    case Pending::exception: follow_exception(place, true); break;
    case Pending::untraced_exception: follow_exception(place, false); break;
    case Pending::lost_signal_return:
        if (!return_to(place, true)) start_afresh(place);
        break;
    case Pending::fresh_start: start_afresh(place); break;
    }
}

inline void CallStack::follow_branch(const CodePlace& place) {
    // The outer vectors' BL and RET are jumps, in that form only to keep the branch predictor's return stack balanced.
    if (frames_.back().role == Role::vectors && last_.flow != disasm::Flow::exception_return) {
        if (place.region != region_) replace(frames_.size() - 1, place);
        return;
    }
    switch (last_.flow) {
    case disasm::Flow::call:
        // A call to the next instruction only reads the program counter.
        if (place.is_entry || place.runtime_address != last_.address) {
            push(place, Entry::call, last_.address, last_.block);
        }
        break;
    case disasm::Flow::function_return: follow_return(place); break;
    case disasm::Flow::exception_return: follow_exception_return(place); break;
    default: break;
    }
}

// Execution has moved into another function with no call.
void CallStack::follow_jump(const CodePlace& place) {
    const size_t base = chain_base();
    const auto is_on_the_way = [](Role role) { return role == Role::unnamed || role == Role::resolver; };
    if (!is_on_the_way(place.role)) {
        size_t index = frames_.size() - 1;
        while (index > base && is_on_the_way(frames_[index].role)) --index;
        if (frames_[index].role == Role::stub) return replace(index, place);
    }
    if (place.role != Role::unnamed) {
        for (size_t index = base; index < frames_.size(); ++index) {
            if (frames_[index].region != place.region) continue;
            return place.is_entry ? replace(index, place) : pop_to(index + 1);
        }
    }
    const bool computed = last_.block != nullptr && last_.taken && last_.block->last.indirect;
    if (computed && !place.may_be_entry() && place.role != Role::cold) {
        // A32 has many ways to return, and not all are marked as returns.
        if (!return_to(place, false)) land(place, frames_.size());
        return;
    }
    if (frames_.size() - base > max_tail_calls) return replace(frames_.size() - 1, place);
    push(place, Entry::tail_call, frames_.back().return_address, last_.block);
}

inline void CallStack::follow_return(const CodePlace& place) {
    const size_t base = chain_base();
    const Frame& frame = frames_[base];
    if (frame.return_address == place.runtime_address) return pop_to(base);
    if (frame.entry == Entry::signal && place.may_be_entry()) return replace(base, place);  // the trampoline
    if (return_to(place, false)) return;
    if (base == 0 && !place.is_entry && callers_found_ < max_call_depth) {
        ++callers_found_;
        pop_to(0);
        return push(place, Entry::caller, 0, nullptr);
    }
    land(place, base);
}

void CallStack::follow_exception_return(const CodePlace& place) {
    if (return_to(place, true)) return;
    size_t depth = frames_.size();
    while (depth > 0 && frames_[depth - 1].entry != Entry::exception) --depth;
    if (depth == 0) return start_afresh(place);
    // The kernel sends the thread somewhere new, and from there on it is as if the kernel had not been traced.
    resume_ = frames_[depth - 1].return_address;
    last_ = frames_[depth - 1].call != nullptr ? RunEnd(*frames_[depth - 1].call, false) : RunEnd();
    pop_to(depth - 1);
    if (!frames_.empty()) follow_exception(place, false);
}

void CallStack::follow_exception(const CodePlace& place, bool handler_traced) {
    const uint64_t address = place.runtime_address;
    if (resume_ && (address == *resume_ || address == *resume_ - 4)) return;  // or a system call starts again
    if (handler_traced) return push(place, Entry::exception, resume_.value_or(0), last_.block);
    if (return_to(place, true)) return;
    if (place.role == Role::start || (last_.block != nullptr && ends_in_exec(*last_.block))) return start_afresh(place);
    if (!resume_ && place.region == region_) return;
    if (!place.may_be_entry()) return land(place, frames_.size());
    push(place, Entry::signal, resume_.value_or(0), last_.block);
}

void CallStack::follow_restart(const CodePlace& place) {
    if (last_.block == nullptr) return;
    const uint64_t address = place.runtime_address;
    const bool continues = !last_.taken                      ? address == last_.address
                           : last_.block->has_fixed_target() ? address == last_.block->target.runtime_address()
                                                             : target_clock_ == clock_ && address == target_;
    if (continues) {
        if (last_.taken) follow_branch(place);
        return;
    }
    // Code outside the filter ran. It has either returned here or called here.
    if (address == last_.address && !place.is_entry) return;
    const bool was_call = last_.taken && last_.flow == disasm::Flow::call;
    const bool was_return = last_.taken && last_.flow == disasm::Flow::function_return;
    if (!was_call && !was_return && place.region == region_ && !place.is_entry) return;
    if (return_to(place, false)) return;
    if (!place.may_be_entry()) return land(place, was_return ? chain_base() : frames_.size());
    if (!was_call) pop_to(chain_base());
    if (!frames_.empty()) push(place, Entry::call, 0, was_call ? last_.block : nullptr);
}

// Unwinds to the innermost frame of the function at `place`, among the lowest `below`.
void CallStack::land(const CodePlace& place, size_t below) {
    // A recursive function has many frames, and a thrown exception stops in one whose call has this landing pad.
    for (size_t index = std::min(below, frames_.size() - 1); index > 0; --index) {
        const Frame& callee = frames_[index];
        if (callee.entry == Entry::call && callee.call != nullptr &&
            functions_.landing_pad_of(*callee.call) == place.runtime_address)
            return pop_to(index);
    }
    std::optional<size_t> innermost;
    bool passed_over = false;  // a function that resumes unwinding has finished its own clean-up
    for (size_t index = frames_.size(); index-- > 0;) {
        const Frame& frame = frames_[index];
        if (index < below && frame.region == place.region && !passed_over) {
            if (frame.has_set_jump) return pop_to(index + 1);
            if (!innermost) innermost = index;
        }
        passed_over = frame.role == Role::resume || (passed_over && frame.entry == Entry::tail_call);
    }
    if (innermost) return pop_to(*innermost + 1);
    // A task that is switched back in returns through calls that were made while nothing traced it.
    for (size_t index = std::min(below, frames_.size()); index-- > 0;) {
        if (frames_[index].role != Role::scheduler) continue;
        pop_to(index + 1);
        return push(place, Entry::underway, 0, nullptr);
    }
    start_afresh(place);
}

// Unwinds through the innermost frame that returns to `place`, if there is one.
bool CallStack::return_to(const CodePlace& place, bool from_handler) {
    for (size_t index = frames_.size(); index-- > 0;) {
        const Frame& frame = frames_[index];
        if (frame.entry == Entry::tail_call || (from_handler && !is_handler(frame.entry))) continue;
        const bool restarts_call = from_handler && frame.return_address == place.runtime_address + 4;
        if (frame.return_address != place.runtime_address && !restarts_call) continue;
        pop_to(index);
        if (frames_.empty()) start_afresh(place);
        return true;
    }
    return false;
}

void CallStack::start_afresh(const CodePlace& place) {
    if (!frames_.empty()) listener_.on_stack_lost(clock_);
    pop_to(0);
    ++fresh_starts_;
    callers_found_ = 0;
    last_ = {};
    push(place, place.is_entry ? Entry::call : Entry::underway, 0, nullptr);
}

// The frame that the top one returns for: itself, unless it was reached by tail calls.
inline size_t CallStack::chain_base() const {
    size_t index = frames_.size() - 1;
    while (index > 0 && frames_[index].entry == Entry::tail_call) --index;
    return index;
}

inline void CallStack::push(const CodePlace& place, Entry entry, uint64_t return_address, const decode::Block* call) {
    if (place.role == Role::set_jump && entry == Entry::call && !frames_.empty()) frames_.back().has_set_jump = true;
    const uint32_t function = entry == Entry::underway || entry == Entry::caller ? place.region : place.function;
    Frame& frame = frames_.emplace_back();  // filled in place, since a copy would wait for each small store
    frame.function = function;
    frame.region = place.region;
    frame.return_address = return_address;
    frame.call = call;
    frame.entry = entry;
    frame.role = place.role;
    region_ = place.region;
    if (frames_.size() <= max_call_depth) {
        listener_.on_enter(function, entry, clock_);
    } else if (frames_.size() == max_call_depth + 1) {
        listener_.on_enter(FunctionTable::too_deep, Entry::call, clock_);
    }
}

void CallStack::replace(size_t index, const CodePlace& place) {
    const Frame old = frames_[index];
    pop_to(index);
    const bool was_underway = old.entry == Entry::underway || old.entry == Entry::caller;
    push(place, was_underway ? Entry::call : old.entry, old.return_address, old.call);
}

inline void CallStack::pop_to(size_t depth) {
    for (; frames_.size() > depth; frames_.pop_back()) {
        if (frames_.size() <= max_call_depth + 1) listener_.on_leave(clock_);
    }
    if (depth > 0) region_ = frames_.back().region;
}

}  // namespace cstrace::analysis
