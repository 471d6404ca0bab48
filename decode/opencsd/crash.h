#pragma once

namespace cstrace::decode {

// Whether this thread is running OpenCSD's code, which damaged trace can crash. Safe in a signal handler.
bool is_inside_opencsd();

}  // namespace cstrace::decode
