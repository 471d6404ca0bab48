#pragma once

#include "board.h"

namespace cstrace::board {

// Gives QEMU's CPUs the system registers of the board's ETEs and TRBEs, if it has any. Call it once the machine
// exists, and before the kernel's first instruction.
void add_system_registers(Board& board);

}  // namespace cstrace::board
