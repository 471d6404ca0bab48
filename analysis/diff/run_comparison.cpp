#include "analysis/diff/run_comparison.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

void require_chosen_in_either(const std::array<decode::Profile, 2>& profiles, const BinaryChoice& chosen) {
    std::set<std::string> paths;
    tracefile::GapCounts gaps;
    for (const decode::Profile& profile : profiles) {
        for (const decode::BinaryProfile& binary : profile.binaries) paths.insert(binary.path);
        gaps.insert(profile.gaps.begin(), profile.gaps.end());
    }
    chosen.require_each_in(paths, gaps);
}

void require_same_builds(const std::array<decode::Profile, 2>& profiles, const TraceInput& a) {
    for (const decode::BinaryProfile& in_a : profiles[0].binaries) {
        const auto is_same_build = [&](const decode::BinaryProfile& in_b) {
            return in_b.build_id == in_a.build_id && in_b.code_hash == in_a.code_hash;
        };
        const auto has_its_name = [&](const auto& in_b) { return file_name(in_b.path) == file_name(in_a.path); };
        if (!a.options().binaries.selects(in_a.path) || std::ranges::any_of(profiles[1].binaries, is_same_build))
            continue;
        if (std::ranges::any_of(profiles[1].binaries, has_its_name)) {
            fail(
                "the traces are of different builds of {}, whose addresses cannot be compared; record both runs "
                "from one build, or choose another binary with --binary",
                in_a.path);
        }
        a.options().on_warning(
            fmt::format("{} ran only in {}; are these runs of one program?", in_a.path, a.trace().path));
    }
}

}  // namespace

RunComparison compare_runs(TraceInput& a, TraceInput& b) {
    const BinaryChoice& chosen = a.options().binaries;
    RunComparison comparison{{a.count(), b.count()}};
    require_chosen_in_either(comparison.profiles, chosen);
    require_same_builds(comparison.profiles, a);
    const std::array runs{TracedRun{a.trace(), a.path()}, TracedRun{b.trace(), b.path()}};
    comparison.threads = compare_paths(runs, chosen.filter());
    comparison.partings = find_partings(runs, comparison.threads);
    comparison.count_differences = find_count_differences(comparison.profiles, chosen.filter());
    for (const decode::Profile& profile : comparison.profiles) {
        for (const auto& [gap, count] : profile.gaps) {
            if (gap.cause != decode::GapCause::missing_code || chosen.selects(gap.detail))
                comparison.gaps[gap] += count;
        }
    }
    return comparison;
}

}  // namespace cstrace::analysis
