#include "analysis/calls/call_profile.h"

#include <set>

#include "analysis/input/load_profile.h"
#include "analysis/input/stored_profile.h"
#include "base/error.h"

namespace cstrace::analysis {

void CallProfile::add(TraceInput& input) {
    const BinaryFilter binary = input.options().binaries.filter();
    for (ThreadCalls& thread : build_call_trees(input.trace(), input.path(), binary, functions)) {
        threads.push_back(std::move(thread));
    }
    for (const auto& [gap, count] : input.gaps()) gaps[gap] += count;
}

void require_call_stacks(const std::vector<std::string>& paths, const InputOptions& options) {
    for (const std::string& path : paths) {
        if (!options.raw && is_stored_profile(path)) {
            fail("{} is a stored profile, which keeps no call stacks; give the trace instead", path);
        }
    }
}

std::variant<CallProfile, tracefile::Samples> load_calls_or_samples(const std::vector<std::string>& paths,
                                                                    const InputOptions& options) {
    CallProfile calls;
    std::set<std::string> binaries;
    UnreadableInputs unreadable;
    for (const std::string& path : input_paths(paths)) {
        std::optional<tracefile::Samples> samples;
        unreadable.try_to_read(path, [&] {
            tracefile::TraceOrSamples recording = open_recording(path, options);
            if (std::holds_alternative<tracefile::Samples>(recording)) {
                samples = std::get<tracefile::Samples>(std::move(recording));
                return;
            }
            TraceInput input(std::get<tracefile::Trace>(std::move(recording)), options);
            calls.add(input);
            binaries.merge(input.binaries_reached());
        });
        if (samples) return std::move(*samples);
    }
    calls.gaps.merge(unreadable.gaps());
    options.binaries.require_each_in(binaries, calls.gaps);
    return calls;
}

}  // namespace cstrace::analysis
