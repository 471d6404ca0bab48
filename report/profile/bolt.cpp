#include <algorithm>

#include "analysis/profile/fall_throughs.h"
#include "base/error.h"
#include "report/profile/optimisers.h"

namespace cstrace::report {

void write_bolt_profile(const decode::BinaryProfile& binary, Output& out) {
    if (std::ranges::any_of(binary.ranges, [](const auto& range) { return range.isa != disasm::Isa::a64; })) {
        fail("{} has 32-bit code, and BOLT only takes AArch64", binary.path);
    }
    for (const auto& [run, count] : analysis::count_fall_throughs(binary)) {
        out.print("{} {:x} {:x} {}\n", run.after_call ? 'f' : 'F', run.first, run.last, count);
    }
    // Trace does not tell of mispredictions.
    for (const auto& [ends, count] : analysis::branch_counts(binary, analysis::counted_from(0), 0))
        out.print("B {:x} {:x} {} 0\n", ends.first, ends.second, count);
}

}  // namespace cstrace::report
