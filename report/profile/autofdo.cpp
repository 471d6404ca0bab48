#include "report/profile/optimisers.h"

namespace cstrace::report {

void write_autofdo_profile(const decode::BinaryProfile& binary, Output& out) {
    const uint64_t base = binary.image->segments().front().address;
    write_pair_counts(analysis::ranges_above(base, binary), "-", out);
    write_pair_counts({}, "", out);  // single addresses, which only sampling needs
    write_pair_counts(analysis::branches_above(base, 0, binary), "->", out);
}

}  // namespace cstrace::report
