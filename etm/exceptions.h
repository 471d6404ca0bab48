// Exception numbers. What one means depends on the protocol and on the core's profile.
#pragma once

#include <cstdint>
#include <string_view>

#include "etm/protocol.h"

namespace cstrace::etm {

// The types in ETMv4 and ETE, for the A and R profiles.
enum class Exception : uint8_t {
    reset = 0,
    debug_halt = 1,
    call = 2,  // SVC, HVC or SMC
    trap = 3,
    system_error = 4,
    instruction_debug = 6,
    data_debug = 7,
    alignment = 10,
    instruction_fault = 11,
    data_fault = 12,
    irq = 14,
    fiq = 15,
    transaction_failure = 24,
};

// What an exception means for the code that it leaves, in any protocol.
enum class ExceptionKind : uint8_t {
    system_call,  // the code asked for it, so it comes at the same place in every run
    other,
};

ExceptionKind exception_kind(Protocol protocol, Core core, uint16_t number);

// "system call", "IRQ", "data fault"; "exception" for a number with no name.
std::string_view exception_name(Protocol protocol, Core core, uint16_t number);

}  // namespace cstrace::etm
