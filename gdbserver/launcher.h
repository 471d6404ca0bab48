// Starts GDB and serves it, through a socket in a private folder.
#pragma once

#include <string>
#include <vector>

#include "gdbserver/target.h"

namespace cstrace::gdbserver {

// The path of `name`, or with no name of a GDB that knows AArch64. Throws if there is none.
std::string find_gdb(const std::string& name);

// Returns GDB's exit status. The caller should outlive SIGINT, which is for GDB.
int run_gdb(Target& target, const std::string& gdb, const std::vector<std::string>& options);

}  // namespace cstrace::gdbserver
