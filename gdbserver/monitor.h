// GDB's `monitor` commands.
#pragma once

#include <string>
#include <string_view>

#include "gdbserver/target.h"

namespace cstrace::gdbserver {

// Returns what to show. Throws an Error for a command that makes no sense.
std::string run_monitor_command(Target& target, size_t thread, std::string_view command);

}  // namespace cstrace::gdbserver
