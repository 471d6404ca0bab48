#include "cli/commands/profile_samples.h"

#include "base/text.h"
#include "cli/messages.h"
#include "report/samples/formats.h"

namespace cstrace::cli {
namespace {

// The remedies that report_gaps() gives are for trace.
int report_sample_gaps(const decode::SampleProfile& profile, const TraceOptions& options) {
    using tracefile::GapCause;
    std::string text;
    for (const auto& [gap, count] : profile.gaps) {
        if (gap.is_of_code()) {
            text += fmt::format("\nno names for {} in {}: {}", counted(count, "sample"), printable(gap.detail),
                                printable(gap.explanation));
        } else if (gap.cause == GapCause::lost_records) {
            text += fmt::format("\n{} Record with a larger --buffer or a longer period.", gap.explanation);
        } else {
            text += fmt::format("\n{}. {}", printable(gap.detail), tracefile::remedy_for(gap.cause));
        }
    }
    if (text.empty()) return status::done;
    (options.require_complete ? report_error : report_warning)("this result is not complete" + text);
    return options.require_complete ? status::check_failed : status::done;
}

}  // namespace

int profile_samples(const tracefile::Samples& samples, const SampleReportChoice& choice, const TraceOptions& options,
                    Output& out) {
    const std::string& path = samples.recording.path;
    if (choice.inputs > 1) fail("{} holds samples, which are not added to other inputs; profile it alone", path);
    if (samples.taken.empty()) {
        fail("{} holds no samples: the workload was too short, or its events never happened", path);
    }
    decode::SampleProfile profile(samples, options.search_paths());
    std::erase_if(profile.stacks,
                  [&](const auto& stack) { return !options.selects(stack.frames.front().binary->path); });
    if (profile.stacks.empty()) fail("no sample fell in {}", join(options.binaries, " or "));
    for (const std::string& wanted : options.binaries) {
        const TraceOptions only{.binaries = {wanted}};
        const auto fell_there = [&](const auto& stack) { return only.selects(stack.frames.front().binary->path); };
        if (std::ranges::none_of(profile.stacks, fell_there)) report_warning("no sample fell in " + wanted);
    }

    if (!choice.annotate.empty()) {
        report::write_samples_annotated(profile, choice.annotate, options.symfs, out);
    } else if (choice.format == "text") {
        report::write_samples_text(profile, choice.top, out);
    } else if (choice.format == "json") {
        report::write_samples_json(profile, out);
    } else if (choice.format == "folded") {
        report::write_samples_folded(profile, out);
    } else {
        fail("--format {} needs trace, and {} holds samples; use text, json or folded", choice.format, path);
    }
    out.commit();
    return report_sample_gaps(profile, options);
}

}  // namespace cstrace::cli
