#include <algorithm>

#include "report/profile/optimisers.h"

namespace cstrace::report {

void write_llvm_profile(const decode::BinaryProfile& binary, Output& out) {
    constexpr uint64_t page_mask = 0xfff;  // llvm-profgen's, whatever the target's page size
    const auto segments = binary.image->segments();
    const auto code = std::ranges::find_if(segments, &disasm::Segment::executable);
    const uint64_t base = (code != segments.end() ? code->address : 0) & ~page_mask;
    const uint64_t beyond_code = segments.back().address + segments.back().bytes.size();  // 0 would be a real address
    write_pair_counts(analysis::range_counts(binary, analysis::counted_from(base)), "-", out);
    write_pair_counts(analysis::branch_counts(binary, analysis::counted_from(base), beyond_code - base), "->", out);
}

}  // namespace cstrace::report
