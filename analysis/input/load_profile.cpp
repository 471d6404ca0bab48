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

using ProfileOrSamples = std::variant<decode::Profile, tracefile::Samples>;

// A trace stays open in `input`.
ProfileOrSamples load_one(const std::string& path, const InputOptions& options, std::optional<TraceInput>& input) {
    if (!options.raw && is_stored_profile(path)) return read_stored_profile(path);
    tracefile::TraceOrSamples recording = open_recording(path, options);
    if (auto* samples = std::get_if<tracefile::Samples>(&recording)) return std::move(*samples);
    return input.emplace(std::get<tracefile::Trace>(std::move(recording)), options).count();
}

}  // namespace

ProfileOrSamples load_profile_or_samples(const std::vector<std::string>& paths, const InputOptions& options,
                                         const TraceCallback& on_trace, const StoredCallback& on_stored) {
    std::optional<decode::Profile> total;
    UnreadableInputs unreadable;
    for (const std::string& path : input_paths(paths)) {
        std::optional<TraceInput> input;
        ProfileOrSamples loaded;
        if (!unreadable.try_to_read(path, [&] { loaded = load_one(path, options, input); })) continue;
        auto* profile = std::get_if<decode::Profile>(&loaded);
        if (profile == nullptr) return loaded;
        if (input && on_trace) on_trace(*input, *profile);
        if (!input && on_stored) on_stored(path, *profile);
        if (total) {
            decode::merge(*total, *profile);
        } else {
            total = std::move(*profile);
        }
    }
    for (const auto& [gap, count] : unreadable.gaps()) total->gaps[gap] += count;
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
