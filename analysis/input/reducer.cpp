#include "analysis/input/reducer.h"

#include <filesystem>

#include "analysis/input/gap_summary.h"
#include "analysis/input/load_profile.h"
#include "base/error.h"
#include "tracefile/archive/archive.h"
#include "tracefile/perf/reader.h"

namespace cstrace::analysis {

Reducer::Reducer(InputOptions options) : options_(std::move(options)) {}

void Reducer::add(const Descriptor& part) {
    try {
        count(part);
    } catch (const CheckFailed&) {
        throw;
    } catch (const Error& error) {
        ++total_.gaps[{tracefile::GapCause::unreadable_input, "a part of the recording", error.what()}];
    }
}

void Reducer::count(const Descriptor& part) {
    const std::string name = "the recording";
    auto trace = std::get<tracefile::Trace>(tracefile::read_perf_data(
        std::make_shared<const MappedFile>(part, name), name, {options_.symfs, options_.raw_description.images}));
    trace.saved_binary_directory = fmt::format("{}/{}", code_folder(), tracefile::archive_layout::saved_binary_folder);
    if (const std::string kernel = code_folder() + "/kcore_dir"; std::filesystem::is_directory(kernel))
        trace.kcore_directory = kernel;

    // Every part has the same notes, and none has a progress bar.
    InputOptions options = options_;
    for (MessageCallback* callback : {&options.on_note, &options.on_warning}) {
        *callback = [this, say = *callback](const std::string& text) {
            if (said_.insert(text).second) say(text);
        };
    }
    options.on_progress = {};
    TraceInput input(std::move(trace), options);
    decode::Outcome outcome;
    decode::merge(total_, input.count_whatever_decodes(outcome));
    trace_bytes_ += outcome.account.bytes;
    if (total_.instructions == 0) why_empty_ = input.decoder().explain_emptiness(outcome);
}

decode::Profile Reducer::finish(const std::vector<std::string>& paths) {
    if (total_.instructions == 0)
        fail("nothing in the recording could be decoded: {}{}", why_empty_, describe_gaps(total_.gaps));
    if (!paths.empty()) {
        InputOptions every_binary = options_;
        every_binary.binaries = {};
        decode::merge(total_, load_profile(paths, every_binary));
    }
    options_.binaries.apply_to(total_);
    return std::move(total_);
}

}  // namespace cstrace::analysis
