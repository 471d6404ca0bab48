// What `profile` writes for samples. Shares are of the events that the samples stand for, as in `perf report`.
#pragma once

#include <string>
#include <vector>

#include "base/output.h"
#include "decode/sample_profile.h"

namespace cstrace::report {

// No table has more than `top` rows; 0 sets no limit.
void write_samples_text(const decode::SampleProfile& profile, size_t top, Output& out);
// The samples on each instruction of a function. Source files are looked for below `source_roots` first.
void write_samples_annotated(const decode::SampleProfile& profile, const std::string& function,
                             const std::vector<std::string>& source_roots, Output& out);
void write_samples_json(const decode::SampleProfile& profile, Output& out);
// For flame graphs: "process;outer;inner EVENTS". With several events, each line starts with its event's name.
void write_samples_folded(const decode::SampleProfile& profile, Output& out);

}  // namespace cstrace::report
