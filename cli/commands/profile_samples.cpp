#include "cli/commands/profile_samples.h"

#include "analysis/input/gap_summary.h"
#include "analysis/samples/chosen_samples.h"
#include "base/error.h"
#include "report/samples/formats.h"

namespace cstrace::cli {

int profile_samples(const tracefile::Samples& samples, const SampleReportChoice& choice, const TraceOptions& options,
                    Output& out) {
    const analysis::InputOptions input = options.input();
    decode::SampleProfile profile(samples, input.search_paths());
    analysis::keep_chosen_samples(profile, input);
    if (!choice.annotate.empty()) {
        report::write_samples_annotated(profile, choice.annotate, input.symfs, out);
    } else if (choice.format == "text") {
        report::write_samples_text(profile, choice.top, out);
    } else if (choice.format == "json") {
        report::write_samples_json(profile, out);
    } else if (choice.format == "folded") {
        report::write_samples_folded(profile, out);
    } else {
        fail("--format {} needs trace, and {} holds samples; use text, json or folded", choice.format,
             samples.recording.path);
    }
    out.commit();
    return report_incomplete(analysis::describe_sample_gaps(profile.gaps), options);
}

}  // namespace cstrace::cli
