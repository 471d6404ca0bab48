#pragma once

#include "gdbserver/connection.h"
#include "gdbserver/target.h"

namespace cstrace::gdbserver {

// Answers the debugger's packets until it detaches or goes.
void serve(Target& target, Connection& connection);

}  // namespace cstrace::gdbserver
