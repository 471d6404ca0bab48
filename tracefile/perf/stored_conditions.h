// The value of the closing note's entry "conditions". For each process, program and file, it holds:
//
//   64-bit PID
//   program, path, build ID and code hash, each as a 64-bit size and that many bytes
//   64-bit number of sites, and for each its file offset, held and failed, of 64 bits each
#pragma once

#include <span>

#include "base/byte_writer.h"
#include "tracefile/conditions.h"

namespace cstrace::tracefile {

ByteWriter store_conditions(std::span<const ProcessConditions> conditions);
// `what` names the bytes in an error.
std::vector<ProcessConditions> read_conditions(Bytes bytes, const std::string& what);

}  // namespace cstrace::tracefile
