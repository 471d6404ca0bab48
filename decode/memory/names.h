// What reports call code that is in no file.
#pragma once

namespace cstrace::decode {

constexpr const char* jit_name = "[jit]";
constexpr const char* saved_memory_name = "[jit memory]";
constexpr const char* patched_kernel_name = "[patched kernel]";
constexpr const char* no_dump_name = "[no dump]";

}  // namespace cstrace::decode
