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
    for (const tracefile::Fragment& fragment : trace.fragments) {
        result.bytes += fragment.data.size();
        result.fragments += fragment.data.empty() ? 0 : 1;
        if (fragment.lost_before) ++result.gaps[*fragment.lost_before];
        if (fragment.lost_after) ++result.gaps[*fragment.lost_after];
    }
    for (const tracefile::Gap& gap : trace.losses) ++result.gaps[gap];
    if (!result.why_empty.empty() && !trace.why_empty.empty()) result.why_empty = trace.why_empty;
}

void read_back(const RecordRequest& request, RecordResult& result) {
    const bool rotates = std::holds_alternative<Rotation>(request.destination);
    if (!rotates && (!std::holds_alternative<OneFile>(request.destination) || request.output == "/dev/null")) return;
    result.bytes = result.fragments = 0;
    result.gaps.clear();
    for (const std::string& path :
         rotates ? tracefile::parts_of_recording(request.output) : std::vector{request.output}) {
        read_back(path, result);
        ++result.files;
    }
}

std::string amount_written(const RecordRequest& request, const RecordResult& result) {
    const std::string trace = fmt::format("{} of {}trace", size_text(result.bytes),
                                          std::holds_alternative<Emulation>(request.mode) ? "emulated " : "");
    if (std::holds_alternative<Stream>(request.destination)) return trace + " written to standard output";
    if (std::holds_alternative<Rotation>(request.destination))
        return fmt::format("{} written to {} in {}", trace, counted(result.files, "file"),
                           request.recording_folder.value_or(""));
    return fmt::format("{} in {} written to {}", trace, counted(result.fragments, "fragment"), request.output);
}

bool has_gap(const RecordResult& result, GapCause cause) {
    return std::ranges::any_of(result.gaps, [cause](const auto& gap) { return gap.first.cause == cause; });
}

// Empty unless the gaps are those that a flight recorder is expected to have.
std::string snapshot_remark(const RecordResult& result) {
    const auto is_expected = [](const auto& gap) { return gap.first.detail == "snapshot"; };
    if (!has_gap(result, GapCause::wrapped))
        return std::ranges::all_of(result.gaps, is_expected) ? "it is only part of the run" : "";
    const bool stalled = std::ranges::any_of(
        result.gaps, [&](const auto& gap) { return gap.first.cause == GapCause::not_recorded && !is_expected(gap); });
    return stalled ? "older trace was overwritten, and some of the latest was not recorded. Use a larger --buffer."
                   : "older trace was overwritten, and a larger --buffer would keep more";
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
    if (gap.cause == GapCause::driver_race && tracing->is_snapshot())
        return "If the snapshot lacks what you need, record on one CPU of each sink (-C).";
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
    std::optional<PartQueue> parts;
    if (const auto* reduction = std::get_if<Reduction>(&request.destination)) parts.emplace(*reduction);
    PartQueue* queue = parts ? &*parts : nullptr;
    RecordResult result = emulation != nullptr ? record_emulated(request, *emulation, queue)
                                               : record_trace(request, std::get<Tracing>(request.mode), queue);
    if (parts) parts->finish();
    if (result.has_file) read_back(request, result);
    if (!result.why_empty.empty()) result.notes.push_back("the recording is empty. " + result.why_empty);
    return result;
}

std::string describe_plan(const RecordRequest& request) {
    return describe_trace_plan(request, std::get<Tracing>(request.mode));
}

std::string closing_line(const RecordRequest& request, const RecordResult& result) {
    if (std::holds_alternative<Sampling>(request.mode)) return sampling_summary(request, result);
    if (!result.has_file) return "no AArch64 program ran, so nothing was written";
    if (request.output == "/dev/null") return "the trace was thrown away";
    std::string amount = amount_written(request, result);
    if (request.strobe() != nullptr) {
        const bool wrapped = has_gap(result, GapCause::wrapped);
        return amount + "; it is a sample" + (wrapped ? ". Some windows did not fit the sink, so shorten them." : "");
    }
    if (std::holds_alternative<Stream>(request.destination)) return amount + "; its reader tells whether any was lost";
    if (result.gaps.empty()) return result.bytes == 0 ? amount : amount + "; nothing was lost";
    std::map<GapCause, uint64_t> counts;
    for (const auto& [gap, count] : result.gaps) counts[gap.cause] += count;
    std::vector<std::string> causes;
    causes.reserve(counts.size());
    for (const auto& [cause, count] : counts)
        causes.push_back(fmt::format("{}: {}", name_of(cause), with_commas(count)));
    const auto race =
        std::ranges::find(result.gaps, GapCause::driver_race, [](auto& each) { return each.first.cause; });
    const bool is_racy_snapshot = request.snapshot() != nullptr && race != result.gaps.end();
    const tracefile::Gap& first = is_racy_snapshot ? race->first : result.gaps.begin()->first;
    if (const std::string remark = request.snapshot() != nullptr && !is_racy_snapshot ? snapshot_remark(result) : "";
        !remark.empty())
        return amount + "; " + remark;
    if (first.cause == GapCause::wrong_code && counts.size() == 1) return amount + ". " + remedy(request, first);
    const bool certain = counts.size() > 1 || first.cause != GapCause::driver_race;
    return fmt::format("{}; trace {} lost ({}). {}", amount, certain ? "was" : "may have been", join(causes, ", "),
                       remedy(request, first));
}

}  // namespace cstrace::capture
