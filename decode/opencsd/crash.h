#pragma once

namespace cstrace::decode {

// Whether this thread is running OpenCSD's code, which damaged trace can crash. Safe in a signal handler.
bool is_inside_opencsd();

// For the handler of a fault inside OpenCSD, installed with SA_NODEFER. It jumps out of the library, and the rest of
// that piece becomes a gap.
[[noreturn]] void abandon_opencsd();

}  // namespace cstrace::decode
