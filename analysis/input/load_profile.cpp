#include "analysis/input/load_profile.h"

#include <optional>

#include "analysis/input/stored_profile.h"

namespace cstrace::analysis {
namespace {

void find_images(decode::Profile& profile, const InputOptions& options) {
    disasm::CodeFinder finder(options.search_paths());
    for (decode::BinaryProfile& binary : profile.binaries) {
        if (binary.image) continue;
        binary.image = finder.find(binary.path, binary.build_id, binary.code_hash).image;
    }
}

}  // namespace

std::vector<std::string> input_paths(const std::vector<std::string>& paths) {
    return paths.empty() ? std::vector<std::string>{default_trace} : paths;
}

std::variant<decode::Profile, tracefile::Samples> load_profile_or_samples(const std::vector<std::string>& paths,
                                                                          const InputOptions& options,
                                                                          const TraceCallback& on_trace,
                                                                          const StoredCallback& on_stored) {
    std::optional<decode::Profile> total;
    for (const std::string& path : input_paths(paths)) {
        decode::Profile profile;
        if (!options.raw && is_stored_profile(path)) {
            profile = read_stored_profile(path);
            if (on_stored) on_stored(path, profile);
        } else {
            tracefile::TraceOrSamples recording = open_recording(path, options);
            if (auto* samples = std::get_if<tracefile::Samples>(&recording)) return std::move(*samples);
            TraceInput input(std::get<tracefile::Trace>(std::move(recording)), options);
            profile = input.count();
            if (on_trace) on_trace(input, profile);
        }
        if (total) {
            decode::merge(*total, profile);
        } else {
            total = std::move(profile);
        }
    }
    options.binaries.apply_to(*total);
    find_images(*total, options);
    return std::move(*total);
}

decode::Profile load_profile(const std::vector<std::string>& paths, const InputOptions& options,
                             const TraceCallback& on_trace, const StoredCallback& on_stored) {
    auto loaded = load_profile_or_samples(paths, options, on_trace, on_stored);
    if (const auto* samples = std::get_if<tracefile::Samples>(&loaded)) tracefile::refuse_samples(*samples);
    return std::get<decode::Profile>(std::move(loaded));
}

}  // namespace cstrace::analysis
