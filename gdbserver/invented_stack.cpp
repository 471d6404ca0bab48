#include "gdbserver/invented_stack.h"

#include "gdbserver/helper_library.h"

namespace cstrace::gdbserver {
namespace {

using disasm::UnwindRow;

class StackInventor {
public:
    explicit StackInventor(uint64_t top) { stack_.registers[UnwindRow::stack_pointer] = top; }

    // Until the next frame is added, `registers` are those that unwinding must produce for this one.
    void add_function(uint64_t address, const UnwindRow& row, int64_t depth) {
        // The row does not tell the size of a frame that is not counted from SP, and its slots must not be overwritten.
        constexpr uint64_t room_for_any_slots = 64 << 10;
        std::map<unsigned, uint64_t> callers = std::exchange(stack_.registers, {});
        const uint64_t cfa = callers.extract(UnwindRow::stack_pointer).mapped();
        if (const auto caller = callers.extract(InventedStack::program_counter)) {
            callers[row.return_register] = caller.mapped();
            stack_.returns.push_back({caller.mapped(), depth});
        }
        for (const auto& [number, value] : callers) {
            const UnwindRow::Rule rule = number < row.rules.size() ? row.rules[number] : UnwindRow::Rule();
            (rule.offset ? stack_.slots[cfa + *rule.offset] : stack_.registers[rule.other_register.value_or(number)]) =
                value;
        }
        stack_.registers[UnwindRow::stack_pointer] = cfa - room_for_any_slots;
        stack_.registers[row.cfa_register] = cfa - row.cfa_offset;
        stack_.registers[InventedStack::program_counter] = address;
    }

    // Linux's struct rt_sigframe has a siginfo, then a ucontext with X0 to X30, SP and PC in a row.
    void add_signal_frame(uint64_t address) {
        constexpr uint64_t frame_size = 8 << 10, registers_offset = 128 + 176 + 8;
        const uint64_t frame = stack_.registers[UnwindRow::stack_pointer] - frame_size;
        for (const auto& [number, value] : stack_.registers) {
            stack_.slots[frame + registers_offset + uint64_t{8} * number] = value;
        }
        stack_.registers = {{UnwindRow::stack_pointer, frame}, {InventedStack::program_counter, address}};
    }

    InventedStack take() { return std::move(stack_); }

private:
    InventedStack stack_;
};

}  // namespace

InventedStack invent_stack(std::span<const analysis::StackFrame> frames, const Modules& modules, uint64_t top) {
    using Kind = analysis::StackFrame::Kind;
    // Whether the outermost frame is known or not, the ones inside it keep their addresses.
    StackInventor inventor(top);
    inventor.add_function(invented::outermost_caller, helper_row(), 0);
    if (frames.back().kind == Kind::unknown) frames = frames.first(frames.size() - 1);
    for (size_t index = frames.size(); index-- > 0;) {
        const analysis::StackFrame& frame = frames[index];
        const uint64_t address =
            frame.kind == Kind::unknown ? invented::unknown_caller : frame.location.runtime_address();
        const bool is_interrupted = index + 1 < frames.size() && frames[index + 1].kind == Kind::interrupted;
        if (frame.kind != Kind::caller && modules.is_signal_return(address)) {
            inventor.add_signal_frame(address);
            continue;
        }
        if (is_interrupted) inventor.add_signal_frame(modules.signal_return());
        inventor.add_function(address, modules.unwind_row(address - (frame.kind == Kind::caller ? 4 : 0)), frame.depth);
    }
    return inventor.take();
}

}  // namespace cstrace::gdbserver
