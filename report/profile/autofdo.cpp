#include <algorithm>

#include "report/profile/optimisers.h"

namespace cstrace::report {
namespace {

void write_autofdo_counts(const decode::BinaryProfile& binary, const analysis::Rebase& rebase, Output& out) {
    write_pair_counts(analysis::range_counts(binary, rebase), "-", out);
    write_pair_counts({}, "", out);  // single addresses, which only sampling needs
    write_pair_counts(analysis::branch_counts(binary, rebase, 0), "->", out);
}

analysis::Rebase from_first_segment(const decode::BinaryProfile& binary) {
    return analysis::counted_from(binary.image->segments().front().address);
}

}  // namespace

void write_autofdo_offsets_profile(const decode::BinaryProfile& binary, Output& out) {
    write_autofdo_counts(binary, analysis::file_offsets_in(*binary.image), out);
}

void write_autofdo_profile(const decode::BinaryProfile& binary, Output& out) {
    write_autofdo_counts(binary, from_first_segment(binary), out);
}

bool autofdo_forms_differ(const decode::BinaryProfile& binary) {
    const analysis::Rebase old_form = from_first_segment(binary);
    const analysis::Rebase new_form = analysis::file_offsets_in(*binary.image);
    return std::ranges::any_of(
        binary.ranges, [&](const decode::RangeCount& range) { return old_form(range.start) != new_form(range.start); });
}

}  // namespace cstrace::report
