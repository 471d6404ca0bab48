#include "gdbserver/target.h"

#include <algorithm>
#include <set>

#include "analysis/names.h"
#include "base/error.h"
#include "base/text.h"
#include "gdbserver/helper_library.h"

namespace cstrace::gdbserver {
namespace {

using analysis::Direction;
using analysis::Stop;

std::vector<decode::Context> contexts_of(const analysis::TraceIndex& index, const ChosenProcess& process) {
    decode::Context user = process.threads[process.first_thread]->final_state().context(), kernel = user;
    user.exception_level = 0;
    kernel.exception_level = 1;
    if (!index.has_privileged_code()) return {user};
    return {kernel, user};
}

bool starts_longjmp(const decode::Location& location) {
    if (location.binary == nullptr || !location.binary->image) return false;
    const disasm::Symbol* symbol = location.binary->image->symbol_at(location.address);
    return symbol != nullptr && symbol->address == location.address && symbol->name.ends_with("longjmp");
}

// The depths of the handlers that are running, outermost first.
std::vector<int64_t> handlers_of(const analysis::Cursor& cursor) {
    const std::vector<analysis::StackFrame> frames = cursor.stack();
    std::vector<int64_t> depths;
    for (size_t index = frames.size(); index-- > 1;) {
        if (frames[index].kind == analysis::StackFrame::Kind::interrupted) depths.push_back(frames[index - 1].depth);
    }
    return depths;
}

}  // namespace

std::string describe(const decode::Gap& gap) {
    std::string text(name_of(gap.cause));
    if (!gap.detail.empty()) text += ", " + gap.detail;
    if (!gap.explanation.empty()) text += ": " + gap.explanation;
    return printable(text);
}

Target::Target(analysis::TraceIndex& index, const ChosenProcess& process)
    : index_(index), first_thread_(process.first_thread), modules_(index.system(), contexts_of(index, process)) {
    std::set<int32_t> tids;
    for (const analysis::IndexedThread* path : process.threads) {
        if (path->thread().tid > 0) tids.insert(path->thread().tid);
    }
    for (const analysis::IndexedThread* path : process.threads) {
        const decode::Thread& thread = path->thread();
        threads_.push_back({path, tids.size() == process.threads.size() ? thread.tid : threads_.size() + 1,
                            thread.tid > 0
                                ? thread.comm
                                : analysis::thread_label(index.system().trace(), path->final_state().context())});
    }
    analysis::Cursor& cursor = cursor_of(first_thread_);
    cursor.seek(cursor.thread().instructions());
    if (cursor.isa() != disasm::Isa::a64) {
        fail("{} ends in AArch32 code, and only AArch64 can be debugged; `cstrace decode --disasm --last 100` lists it",
             index.system().trace().path);
    }
    place(first_thread_, [](analysis::Cursor& each) { each.seek(crash_position(each)); });
}

analysis::Cursor& Target::cursor_of(size_t thread) {
    if (cursor_ && thread == current_) return *cursor_;
    if (cursor_) threads_[current_].position = cursor_->number();
    current_ = thread;
    stack_.reset();
    cursor_.emplace(index_, *threads_[thread].path);
    if (const std::optional<uint64_t> position = threads_[thread].position) cursor_->seek(*position);
    return *cursor_;
}

const InventedStack& Target::stack(size_t thread) {
    const analysis::Cursor& cursor = cursor_of(thread);
    if (stack_) return *stack_;
    stack_ = invent_stack(cursor.stack(), modules_, invented::stack_top(thread));
    // While it steps, GDB has a breakpoint on longjmp, and gives up the step unless X0 points somewhere.
    if (breakpoints_.contains(cursor.location().runtime_address()) && starts_longjmp(cursor.location())) {
        stack_->registers[0] = invented::stack_top(thread);
    }
    return *stack_;
}

std::string Target::read_memory(uint64_t address, size_t size) {
    const uint64_t thread = (address - invented::stack_top(0) + invented::stack_size) / invented::stack_size;
    if (thread >= threads_.size()) return std::string(as_text(modules_.constants_at(address)).substr(0, size));
    const std::map<uint64_t, uint64_t>& slots = stack(thread).slots;
    const auto slot = slots.find(address);
    // Unwinding reads whole slots. Anything else is a variable.
    if (slot == slots.end() || size != sizeof slot->second) return {};
    return {reinterpret_cast<const char*>(&slot->second), size};
}

bool Target::place(size_t thread, const std::function<void(analysis::Cursor&)>& seek) {
    analysis::Cursor& cursor = cursor_of(thread);
    stack_.reset();
    seek(cursor);
    return modules_.show(cursor.context(), cursor.location());
}

Halt Target::move(size_t thread, const Motion& motion, const std::function<bool()>& is_interrupted) {
    analysis::Goal goal{breakpoints_, std::nullopt, stops_at_gaps, is_interrupted};
    // GDB can set its breakpoints in a library only once that has its addresses back.
    if (!motion.is_step) goal.binaries = modules_.displaced();
    // GDB waits for a call to end with a breakpoint where it returns to, which longjmp and exceptions pass by.
    if (!motion.is_step && motion.direction == Direction::forward) {
        for (const InventedStack::Return& each : stack(thread).returns) {
            if (breakpoints_.contains(each.address)) goal.below_depth = each.depth;
        }
    }
    const uint64_t start = cursor_of(thread).number();
    Halt halt;
    const bool has_other_libraries = place(thread, [&](analysis::Cursor& cursor) {
        if (!motion.is_step) {
            halt = halt_for(cursor.run(motion.direction, goal), motion.direction);
            return;
        }
        for (uint64_t count = 1;; ++count) {
            halt = step(motion.direction, goal);
            const uint64_t address = cursor.location().runtime_address();
            if (halt.reason != Halt::Reason::step || address < motion.range_start || address >= motion.range_end)
                return;
            if (breakpoints_.contains(address)) halt = {Halt::Reason::breakpoint};
            if (count % 4096 == 0 && is_interrupted()) halt = {Halt::Reason::interrupt};
            if (halt.reason != Halt::Reason::step) return;
        }
    });
    if (!has_other_libraries) return halt;
    const uint64_t before_the_stop = cursor_->number() + (cursor_->number() > start ? -1 : 1);
    cursor_->seek(motion.is_step || cursor_->number() == start ? start : before_the_stop);
    return {Halt::Reason::libraries};
}

// Passes over a handler that comes between two instructions, as a step in a live program does.
Halt Target::step(Direction direction, analysis::Goal& goal) {
    analysis::Cursor& cursor = *cursor_;
    const bool forward = direction == Direction::forward;
    const uint64_t start = cursor.number();
    if (start == (forward ? cursor.last_number() : 1)) return halt_for(Stop::limit, direction);
    const uint64_t next = forward ? start + 1 : start - 1;
    cursor.seek(std::max(start, next));
    const bool crosses_gap = cursor.gap_before() != nullptr;
    if (!cursor.follows_exception() || crosses_gap || steps_into_handlers) {
        cursor.seek(next);
        return crosses_gap && stops_at_gaps ? halt_for(Stop::gap, direction) : Halt{};
    }
    cursor.seek(start);
    const size_t outer_handlers = handlers_of(cursor).size();
    cursor.seek(next);
    const std::vector<int64_t> handlers = handlers_of(cursor);
    if (handlers.size() <= outer_handlers) return {};

    cursor.seek(start);
    goal.below_depth = handlers[outer_handlers];
    const Stop stop = cursor.run(direction, goal);
    // One that never returns, or that began before the trace, is entered after all.
    if (stop == Stop::limit || (stop == Stop::depth && !cursor.follows_exception() && forward)) cursor.seek(next);
    return stop == Stop::limit || stop == Stop::depth ? Halt{} : halt_for(stop, direction);
}

Halt Target::halt_for(Stop stop, Direction direction) {
    analysis::Cursor& cursor = *cursor_;
    switch (stop) {
    case Stop::address: return {Halt::Reason::breakpoint};
    case Stop::cancelled: return {Halt::Reason::interrupt};
    case Stop::depth:
        return {
            Halt::Reason::obstacle,
            cursor.follows_exception()
                ? "The handler has returned.\n"
                : "The call did not return to its caller: a longjmp or an exception left it, or the trace lost it.\n"};
    case Stop::gap: {
        if (direction == Direction::backward) cursor.step(Direction::forward);
        const std::string gap = describe(*cursor.gap_before());
        if (direction == Direction::backward) cursor.step(Direction::backward);
        return {Halt::Reason::obstacle, fmt::format("Crossed a gap in the trace ({}). What ran in it is unknown.\n"
                                                    "`monitor stop-at-gaps off` passes over gaps.\n",
                                                    gap)};
    }
    case Stop::limit: break;
    }
    const decode::Gap* gap =
        direction == Direction::forward ? cursor.thread().final_state().pending_gap() : cursor.gap_before();
    return {Halt::Reason::limit,
            gap != nullptr ? fmt::format("Beyond this point the trace has a gap ({}).\n", describe(*gap)) : ""};
}

}  // namespace cstrace::gdbserver
