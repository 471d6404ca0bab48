#include "tracefile/perf/reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/generated/gather.h"
#include "tracefile/perf/features.h"
#include "tracefile/perf/fragments.h"
#include "tracefile/perf/losses.h"
#include "tracefile/perf/mappings.h"
#include "tracefile/perf/samples.h"

namespace cstrace::tracefile {
namespace {

[[noreturn]] void refuse_file_without_trace(const PerfFile& file, const std::string& command) {
    if (file.feature(perf::feature::simpleperf_branch_list)) {
        fail("{} holds simpleperf's branch lists and no ETM trace: record again without --decode-etm", file.path());
    }
    if (!file.early_end().empty()) {
        fail("{} ends before it describes any ETM event: {}", file.path(), file.early_end());
    }
    fail(
        "{} has no ETM event, so it holds no instruction trace. Record one with `{}`, or give `perf record` the event "
        "cs_etm//u",
        file.path(), command);
}

const perf_event_attr& etm_event_of(const PerfFile& file, const AuxtraceInfo& info) {
    const auto found = std::ranges::find(file.events(), info.pmu_type, &perf_event_attr::type);
    if (found == file.events().end()) fail("{} is damaged: none of its events belongs to the trace units", file.path());
    return *found;
}

// The attributes do not say what an event was bound to, so each recorder shows it in its own way.
bool is_cpu_wide(const PerfFile& file, const OrderedRecords& records, const RecorderNote& note, const Origin& origin) {
    if (origin.recorder.starts_with("cstrace"))
        return note.binding == EventBinding::cpus || !origin.workload_pids.empty();
    if (origin.recorder.starts_with("simpleperf"))
        return read_simpleperf_meta(file)["system_wide_collection"] == "true";
    return records.auxtraces.empty() ? records.has_cpu_wide_switches : records.auxtraces.front().tid == -1;
}

Session::Scope scope_of_task_events(const PerfFile& file, const OrderedRecords& records, const Origin& origin) {
    // Our flight recorder keeps only the latest switches.
    if (records.info && records.info->snapshot && origin.recorder.starts_with("cstrace")) return Session::Scope::tasks;
    const bool asked = std::ranges::any_of(file.events(), [](const perf_event_attr& e) { return e.context_switch; });
    const bool have_cpus =
        std::ranges::all_of(records.trace_records, [](const TraceRecord& record) { return record.cpu >= 0; });
    return asked && have_cpus && !records.has_cpu_wide_switches ? Session::Scope::tasks_with_switches
                                                                : Session::Scope::tasks;
}

// Thread IDs are in CONTEXTIDR_EL2, which is traced as the VMID, only under a kernel at EL2.
std::optional<int> kernel_level_of(const TraceUnit& unit) {
    if (!is_etmv4_family(unit.protocol)) return 1;
    if ((unit.registers.config & (etm::config::vmid | etm::config::vmid_is_context_id)) != 0) return 2;
    if ((unit.registers.config & etm::config::context_id) != 0) return 1;
    return std::nullopt;
}

void describe_session(const PerfFile& file, const OrderedRecords& records, const Session& session,
                      const RecorderNote& note, Origin& origin) {
    std::vector<std::string> mode;
    if (session.is_cpu_wide()) {
        mode.emplace_back("CPU-wide");
    } else if (!records.auxtraces.empty() && !origin.emulated) {
        mode.emplace_back(records.auxtraces.front().cpu < 0 ? "per thread" : "per task and CPU");
    }
    if (session.is_snapshot()) mode.emplace_back("snapshot");
    if (note.lossless) mode.emplace_back("lossless");
    if (note.strobing) mode.emplace_back("strobed");
    if (origin.part) mode.push_back(fmt::format("part {}", *origin.part));
    if (file.is_pipe()) mode.emplace_back("piped");
    if (file.is_compressed()) mode.emplace_back("compressed");
    if (!mode.empty()) origin.facts.emplace_back("mode", join(mode, ", "));
}

std::optional<Bytes> note_in_stream(OrderedRecords& records, const char* key, Trace& trace) {
    const auto& notes = records.attachments.of_kind(AttachmentKind::note);
    const auto found = notes.find(key);
    return found == notes.end() ? std::nullopt : std::optional(join_parts(found->second, trace.storage));
}

// Reads our own notes, if the file has them, and returns why the file ends early, if it does.
std::string read_notes(const PerfFile& file, OrderedRecords& records, Trace& trace, RecorderNote& note) {
    const Bytes opening = note_in_stream(records, opening_note_key, trace).value_or(file.preamble());
    if (!is_recorder_note(opening)) return file.early_end();
    read_recorder_note(opening, trace, note);
    const std::optional<Bytes> closing =
        file.is_pipe() ? note_in_stream(records, closing_note_key, trace) : file.feature(perf::feature::closing_note);
    if (closing) read_recorder_note(*closing, trace, note);
    return closing || !file.early_end().empty() ? file.early_end() : "the recorder did not finish";
}

// Any fragment may be the first of a window, and so must not be joined to the one before.
void add_strobing(const Gap& strobing, Trace& trace) {
    trace.losses.push_back(strobing);
    for (Fragment& fragment : trace.fragments) {
        if (!fragment.lost_before) fragment.lost_before = strobing;
    }
}

void add_lost_records(const OrderedRecords& records, Trace& trace) {
    if (records.lost_records > 0) {
        trace.losses.push_back({GapCause::lost_records, "side-band",
                                fmt::format("The kernel dropped {}.", counted(records.lost_records, "record"))});
    }
    if (records.damaged_records > 0) {
        trace.losses.push_back({GapCause::lost_records, "damaged records",
                                fmt::format("{} could not be read.", counted(records.damaged_records, "record"))});
    }
}

}  // namespace

TraceOrSamples read_perf_data(std::shared_ptr<const MappedFile> mapped, const std::string& path,
                              const CodeSources& sources) {
    PerfFile file(*mapped, path);
    OrderedRecords records = read_ordered_records(file);
    Trace trace{.path = path, .origin = {.container = "perf.data"}, .files = {std::move(mapped)}};
    Origin& origin = trace.origin;
    RecorderNote note;
    std::string early_end = read_notes(file, records, trace, note);
    read_origin(file, origin);
    if (file.is_compressed() && origin.recorder.starts_with("simpleperf")) {
        fail("{} was compressed by simpleperf, in a form that cstrace does not read: record without -z", path);
    }
    identify_mappings(records.side_band, records.build_ids, note);
    gather_code(file, note, sources, records, trace);
    if (!records.info && (records.has_samples || (origin.recorder.starts_with("cstrace") && early_end.empty()))) {
        if (!early_end.empty()) trace.losses.push_back({GapCause::incomplete_file, early_end});
        add_lost_records(records, trace);
        return read_samples(std::move(trace), records);
    }
    if (!records.info) refuse_file_without_trace(file, command_for_trace(origin, records.side_band));

    const AuxtraceInfo& info = *records.info;
    const perf_event_attr& event = etm_event_of(file, info);
    const bool cpu_wide = !event.enable_on_exec && is_cpu_wide(file, records, note, origin);
    const Session session{cpu_wide ? Session::Scope::cpus : scope_of_task_events(file, records, origin),
                          info.snapshot ? Session::Rings::overwritten : Session::Rings::streamed,
                          event.enable_on_exec ? Session::Start::on_exec : Session::Start::at_once,
                          note.lossless && !origin.emulated};
    origin.traces_kernel = !event.exclude_kernel;
    // Options that gave no trace may be the wrong ones for the kernel, and so prove nothing about its level.
    if (!origin.kernel_el && !records.auxtraces.empty()) origin.kernel_el = kernel_level_of(info.units.front());
    describe_session(file, records, session, note, origin);
    const auto counts_virtual_time = [](const TraceUnit& unit) { return unit.timestamp_source == 1; };
    if (std::ranges::all_of(info.units, counts_virtual_time)) trace.clock = records.clock;

    const SinkMap sinks(records, info, static_cast<uint32_t>(event.config2), note, trace);
    add_fragments(records, sinks, session, file.mapped(), trace);

    if (note.strobing) add_strobing(*note.strobing, trace);

    if (early_end.empty() && file.is_pipe() && !origin.recorder.starts_with("cstrace") &&
        pipe_ends_early(records, session)) {
        early_end = "the stream stops before the recording did";
    }
    if (!early_end.empty()) trace.losses.push_back({GapCause::incomplete_file, early_end});
    if (!early_end.empty() && records.lost_records == 0) blame_the_cut(early_end, trace);
    add_lost_records(records, trace);
    std::ranges::move(find_strobing(file.events(), event), std::back_inserter(trace.losses));
    std::ranges::move(find_untraced_time(records, session, origin), std::back_inserter(trace.losses));

    if (std::ranges::any_of(trace.fragments, [](const Fragment& fragment) { return !fragment.data.empty(); })) {
        trace.why_empty.clear();
    } else if (trace.why_empty.empty() || race_that_took_all(records, trace) != nullptr) {
        trace.why_empty = explain_no_trace(records, info, trace);
        if (early_end.empty() && !origin.recorder.starts_with("cstrace")) {
            trace.why_empty += fmt::format(". To record it with settings that are tried first: {}",
                                           command_for_trace(origin, records.side_band));
        }
    }
    trace.side_band = std::move(records.side_band);
    return trace;
}

}  // namespace cstrace::tracefile
