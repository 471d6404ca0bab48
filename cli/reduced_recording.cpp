#include "cli/reduced_recording.h"

#include <algorithm>
#include <filesystem>

#include "analysis/input/gap_summary.h"
#include "analysis/input/stored_profile.h"
#include "base/text.h"
#include "cli/trace_options.h"
#include "report/profile/json.h"
#include "tracefile/recording_folder.h"

namespace cstrace::cli {
namespace {

constexpr std::chrono::seconds time_between_saves(10);

analysis::InputOptions options_for_reducing(const capture::RecordRequest& request) {
    analysis::InputOptions options = TraceOptions().input();
    options.on_note = options.on_warning = request.announce;
    return options;
}

}  // namespace

ReducedRecording::ReducedRecording(capture::RecordRequest& request)
    : path_(request.output), reducer_(options_for_reducing(request)), next_save_(Clock::now() + time_between_saves) {
    if (request.recording_folder) tracefile::make_recording_folder(*request.recording_folder);
    const Output trial(path_);
    auto& reduction = std::get<capture::Reduction>(request.destination);
    reduction.count = [this](const Descriptor& part) { add(part); };
    reduction.code_folder = reducer_.code_folder();
}

// A soak test may well end in a reset, and should leave its counts all the same.
void ReducedRecording::add(const Descriptor& part) {
    constexpr int share_of_time = 20;
    reducer_.add(part);
    const Clock::time_point start = Clock::now();
    std::error_code ignored;
    const bool is_stream = path_ == "-" || std::filesystem::is_other(path_, ignored);
    if (start < next_save_ || is_stream) return;
    decode::Profile so_far = reducer_.total();
    ++so_far.gaps[{tracefile::GapCause::incomplete_file, "the recorder had not finished"}];
    try {
        write(so_far);
    } catch (const Error&) {
        // The last profile stays, and the disk may have room again by the end.
    }
    next_save_ = Clock::now() + std::max<Clock::duration>(time_between_saves, share_of_time * (Clock::now() - start));
}

// As with a trace, only its owner may read it.
void ReducedRecording::write(const decode::Profile& profile) const {
    Output out(path_, 0600);
    (analysis::is_compressed_profile_name(path_) ? report::write_compressed_profile : report::write_profile_json)(
        profile, out, nullptr);
    out.commit();
}

std::string ReducedRecording::finish() {
    const decode::Profile profile = reducer_.finish();
    write(profile);
    const std::string amount =
        fmt::format("{} of {}trace reduced to a profile of {} in {}", size_text(reducer_.trace_bytes()),
                    profile.emulated ? "emulated " : "", counted(profile.instructions, "instruction"),
                    path_ == "-" ? "standard output" : path_);
    if (profile.complete()) return amount + "; nothing was lost";
    if (std::ranges::all_of(profile.gaps, [](const auto& each) { return each.first.is_strobing(); }))
        return amount + "; it is a sample";
    return amount + "; it is not complete" + analysis::describe_gaps(profile.gaps);
}

}  // namespace cstrace::cli
