// Profiles for compilers and BOLT. In all of them a range ends at its last instruction, not after it.
#pragma once

#include "base/output.h"
#include "decode/profile.h"

namespace cstrace::report {

// The only binary, or else the only one that is no library. Throws if that is not clear, or if it would give an empty
// profile.
const decode::BinaryProfile& binary_to_optimise(const decode::Profile& profile);

// For `create_gcov --profiler=text` and `create_llvm_prof --profiler=text`.
void write_autofdo_profile(const decode::BinaryProfile& binary, Output& out);
// For `llvm-profgen --unsymbolized-profile`.
void write_llvm_profile(const decode::BinaryProfile& binary, Output& out);
// For `perf2bolt --pa`.
void write_bolt_profile(const decode::BinaryProfile& binary, Output& out);

}  // namespace cstrace::report
