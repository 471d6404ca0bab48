// Profiles for compilers and BOLT.
#pragma once

#include <string_view>

#include "analysis/profile/optimiser_counts.h"
#include "base/output.h"

namespace cstrace::report {

// For `create_gcov --profiler=text` and `create_llvm_prof --profiler=text`. From 0.20 on, AutoFDO takes offsets in
// the file. Before that, it took addresses less that of the first loadable segment.
void write_autofdo_offsets_profile(const decode::BinaryProfile& binary, Output& out);
void write_autofdo_profile(const decode::BinaryProfile& binary, Output& out);
// The two are the same for most binaries that GNU ld links, and for none that lld does.
bool autofdo_forms_differ(const decode::BinaryProfile& binary);
// For `llvm-profgen --unsymbolized-profile`.
void write_llvm_profile(const decode::BinaryProfile& binary, Output& out);
// For `perf2bolt --pa`.
void write_bolt_profile(const decode::BinaryProfile& binary, Output& out);

// The number of pairs, then a line such as "1a0-1b4:7" for each. The AutoFDO and LLVM formats are made of these.
inline void write_pair_counts(const analysis::PairCounts& counts, std::string_view between, Output& out) {
    out.print("{}\n", counts.size());
    for (const auto& [ends, count] : counts) out.print("{:x}{}{:x}:{}\n", ends.first, between, ends.second, count);
}

}  // namespace cstrace::report
