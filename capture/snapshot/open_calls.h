// Times one thread's calls of a function, from its entries and exits. The emulator's plugin uses this too.
//
// A call is known by its stack pointer, which is the same at its entry, at its return instruction and where that leads.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace cstrace::capture {

class OpenCalls {
public:
    struct Call {
        uint64_t entry = 0;
        uint64_t stack_pointer = 0;
        uint64_t return_address = 0;
        uint64_t time = 0;
    };

    // Returns how many earlier calls turn out to have ended unseen, as by an exception.
    size_t enter(const Call& call) {
        size_t unseen = drop_deeper_than(call.stack_pointer);
        if (!calls_.empty() && calls_.back().stack_pointer == call.stack_pointer) {
            // A jump to a part that the compiler has split off, such as NAME.part.0, is no new call.
            if (calls_.back().entry != call.entry && calls_.back().return_address == call.return_address) return unseen;
            calls_.pop_back();
            ++unseen;
        }
        calls_.push_back(call);
        return unseen;
    }

    // At a return instruction, or else at a `return_address`. Returns how long the call has taken, if one ends here.
    std::optional<uint64_t> leave(uint64_t stack_pointer, uint64_t time, std::optional<uint64_t> return_address = {}) {
        drop_deeper_than(stack_pointer);
        if (calls_.empty() || calls_.back().stack_pointer != stack_pointer) return std::nullopt;
        const Call call = calls_.back();
        calls_.pop_back();
        if (return_address.value_or(call.return_address) != call.return_address) return std::nullopt;
        return time - call.time;
    }

    const std::vector<Call>& calls() const { return calls_; }

private:
    size_t drop_deeper_than(uint64_t stack_pointer) {
        const size_t before = calls_.size();
        while (!calls_.empty() && calls_.back().stack_pointer < stack_pointer) calls_.pop_back();
        return before - calls_.size();
    }

    std::vector<Call> calls_;  // the outermost first
};

}  // namespace cstrace::capture
