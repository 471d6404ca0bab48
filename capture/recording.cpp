#include "capture/recording.h"

#include <algorithm>

#include "base/text.h"
#include "capture/coresight/recorder.h"
#include "capture/emulator/recorder.h"
#include "capture/pmu/sampling.h"
#include "capture/process/privilege.h"
#include "tracefile/open_trace.h"
#include "tracefile/recording_folder.h"

namespace cstrace::capture {
namespace {

using tracefile::GapCause;

// The reader knows every sign of loss, so the account is the same as a later report's.
void read_back(const std::string& path, RecordResult& result) {
    const tracefile::Trace trace = tracefile::open_trace(path);
    result.bytes = result.fragments = 0;
    result.gaps.clear();
    for (const tracefile::Fragment& fragment : trace.fragments) {
        result.bytes += fragment.data.size();
        result.fragments += fragment.data.empty() ? 0 : 1;
        if (fragment.lost_before) ++result.gaps[*fragment.lost_before];
        if (fragment.lost_after) ++result.gaps[*fragment.lost_after];
    }
    for (const tracefile::Gap& gap : trace.losses) ++result.gaps[gap];
}

std::string remedy(const RecordRequest& request, const tracefile::Gap& gap) {
    const Tracing* tracing = std::get_if<Tracing>(&request.mode);
    if (tracing == nullptr) return "See above.";
    if (gap.cause == GapCause::wrapped && tracing->is_lossless()) {
        return fmt::format(
            "A sink filled before it could be emptied: record {}with a larger sink or --buffer, on fewer CPUs (-C), or "
            "on a quieter machine.",
            is_root() ? "" : "as root, ");
    }
    if (gap.cause == GapCause::wrapped && tracing->scope.is_machine()) {
        return "Use a larger --buffer or fewer CPUs, or trace one workload with --lossless.";
    }
    const bool is_our_own = gap.cause == GapCause::not_recorded || gap.cause == GapCause::wrong_code;
    return is_our_own && !gap.explanation.empty() ? gap.explanation : std::string(remedy_for(gap.cause));
}

}  // namespace

RecordResult record(const RecordRequest& request) {
    if (request.recording_folder) tracefile::make_recording_folder(*request.recording_folder);
    if (const auto* sampling = std::get_if<Sampling>(&request.mode)) return record_samples(request, *sampling);
    const auto* emulation = std::get_if<Emulation>(&request.mode);
    RecordResult result = emulation != nullptr ? record_emulated(request, *emulation)
                                               : record_trace(request, std::get<Tracing>(request.mode));
    if (request.output != "/dev/null" && result.has_file) read_back(request.output, result);
    return result;
}

std::string describe_plan(const RecordRequest& request) {
    return describe_trace_plan(request, std::get<Tracing>(request.mode));
}

std::string closing_line(const RecordRequest& request, const RecordResult& result) {
    if (std::holds_alternative<Sampling>(request.mode)) return sampling_summary(request, result);
    const Tracing* tracing = std::get_if<Tracing>(&request.mode);
    if (!result.has_file) return "no AArch64 program ran, so nothing was written";
    if (request.output == "/dev/null") return "the trace was thrown away";
    const std::string amount =
        fmt::format("{} of {}trace in {} written to {}", size_text(result.bytes), tracing == nullptr ? "emulated " : "",
                    counted(result.fragments, "fragment"), request.output);
    if (result.gaps.empty()) return result.bytes == 0 ? amount : amount + "; nothing was lost";
    std::map<GapCause, uint64_t> counts;
    for (const auto& [gap, count] : result.gaps) counts[gap.cause] += count;
    std::vector<std::string> causes;
    causes.reserve(counts.size());
    for (const auto& [cause, count] : counts)
        causes.push_back(fmt::format("{}: {}", name_of(cause), with_commas(count)));
    const tracefile::Gap& first = result.gaps.begin()->first;
    if (tracing != nullptr && tracing->is_snapshot() && first.cause == GapCause::wrapped) {
        const bool stalled = std::ranges::any_of(result.gaps, [](const auto& gap) {
            return gap.first.cause == GapCause::not_recorded && gap.first.detail != "snapshot";
        });
        if (!stalled) return amount + "; older trace was overwritten, and a larger --buffer would keep more";
        return amount +
               "; older trace was overwritten, and some of the latest was not recorded. Use a larger --buffer.";
    }
    if (first.cause == GapCause::wrong_code && counts.size() == 1) return amount + ". " + remedy(request, first);
    const bool certain = counts.size() > 1 || first.cause != GapCause::driver_race;
    return fmt::format("{}; trace {} lost ({}). {}", amount, certain ? "was" : "may have been", join(causes, ", "),
                       remedy(request, first));
}

}  // namespace cstrace::capture
