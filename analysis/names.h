// The names by which users know functions and threads. Text for people comes back safe to print.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decode/events.h"
#include "tracefile/trace.h"

namespace cstrace::analysis {

// A demangled name without ".cold", ".isra.0" or " [clone .part.0]".
std::string_view without_clone_suffix(std::string_view name);
// Without its return type, template arguments and parameters: "ns::Class::method".
std::string bare_name(std::string_view demangled);
// Elides the template arguments and parameters of a long C++ name: "std::map<...>::find(...)".
std::string brief_name(std::string_view demangled);

// "CPU 2", or "trace ID 0x10 in ETB_0".
std::string source_name(const tracefile::Source& source);
// "thread 71 (app)", or the source's name where the trace has no threads.
std::string thread_label(const tracefile::Trace& trace, const decode::Context& context);

// Whether the user means this function by `typed`. The parameters, template arguments and the suffix of a compiler's
// copy (".cold", ".isra.0") may be left out, and the mangled name will do.
bool names_function(std::string_view typed, std::string_view demangled);
// Throws an Error that says that no such function ran, and suggests the nearest of `demangled_names`.
[[noreturn]] void fail_no_function(std::string_view typed, const std::vector<std::string>& demangled_names);

}  // namespace cstrace::analysis
