// An ELF file that we make up, and that GDB loads after all the others. It has what GDB needs and they lack: symbols
// for code that came in no ELF file, CFI for every address that has none, and code for the frames that are no function.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "disasm/debugger_view.h"

namespace cstrace::gdbserver {

// Every address that we invent starts with 0x7bad. No program can have one, and GDB takes none for a tagged pointer.
namespace invented {
constexpr uint64_t code = 0x007b'ad00'0000'0000;
constexpr uint64_t outermost_caller = code + 4;  // whatever called the outermost known frame
constexpr uint64_t unknown_caller = code + 12;   // untraced code between two known frames
constexpr uint64_t signal_return = code + 20;    // where a handler returns to, unless the trace has the real code
constexpr uint64_t stack_size = uint64_t{1} << 32;
constexpr uint64_t stack_top(size_t thread) { return code + (thread + 2) * stack_size; }
}  // namespace invented

// Code with no ELF file, at its addresses at run time.
struct NamedCode {
    uint64_t start = 0;
    uint64_t end = 0;
    std::vector<disasm::Symbol> symbols;
};

std::string make_helper_library(std::span<const NamedCode> named_code);
// An ELF file with nothing in it.
std::string make_empty_program();
// What lies at invented::code.
Bytes helper_code();
// The two instructions by which GDB knows a signal's frame.
Bytes signal_return_code();
// The library's row for any address.
disasm::UnwindRow helper_row();

}  // namespace cstrace::gdbserver
