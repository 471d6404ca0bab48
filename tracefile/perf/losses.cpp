#include "tracefile/perf/losses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <map>
#include <set>

#include "base/text.h"

namespace cstrace::tracefile {
namespace {

// How many records of each kind one CPU gave.
struct CpuActivity {
    uint64_t starts = 0;  // ITRACE_START records
    uint64_t aux_records = 0;
    uint64_t switches_in = 0;  // of traced tasks, while the recording was under way
};

std::map<int32_t, CpuActivity> activity_by_cpu(const OrderedRecords& records) {
    const auto is_tracing = [](const TraceRecord& record) {
        return record.kind == TraceRecord::Kind::start || record.kind == TraceRecord::Kind::aux;
    };
    const auto first = std::ranges::find_if(records.trace_records, is_tracing);
    const auto last = std::find_if(records.trace_records.rbegin(), records.trace_records.rend(), is_tracing).base();
    std::map<int32_t, CpuActivity> cpus;
    for (auto record = first; record < last; ++record) {
        CpuActivity& cpu = cpus[record->cpu];
        if (record->kind == TraceRecord::Kind::start) ++cpu.starts;
        if (record->kind == TraceRecord::Kind::aux) ++cpu.aux_records;
        if (record->kind == TraceRecord::Kind::switch_in) ++cpu.switches_in;
    }
    cpus.erase(-1);
    return cpus;
}

// simpleperf stops all events ten times a second to make the kernel copy the sink out, and lets the workload run on.
bool simpleperf_has_flushed(const OrderedRecords& records) {
    constexpr uint64_t flush_period_ns = 100'000'000;
    const auto first = std::ranges::find(records.trace_records, TraceRecord::Kind::start, &TraceRecord::kind);
    return std::any_of(first, records.trace_records.end(), [&first](const TraceRecord& record) {
        return record.kind == TraceRecord::Kind::start && record.time - first->time >= flush_period_ns;
    });
}

// A per-thread event is not inherited, so the children of a traced thread run untraced.
bool has_untraced_child(const OrderedRecords& records) {
    std::set<int32_t> traced;
    for (const TraceRecord& record : records.trace_records) {
        if (record.kind == TraceRecord::Kind::start) traced.insert(record.tid);
    }
    return std::ranges::any_of(records.side_band, [&traced](const SideBand& record) {
        const auto* fork = std::get_if<Fork>(&record);
        return fork != nullptr && traced.contains(fork->parent_tid) && !traced.contains(fork->tid);
    });
}

std::string quoted_for_shell(const std::string& word) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("+,-./:=@_").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return quoted + "'";
}

std::string explain_failed_start(const AuxtraceInfo& info) {
    const std::string others =
        "the sink is in use by another session or a debugger, or there are more address filters than the trace unit "
        "has comparators";
    if ((info.units.front().registers.config & etm::config::vmid_is_context_id) != 0) {
        return "the kernel could not start tracing. The event asks for contextid2, which works only when the kernel "
               "runs at EL2 (VHE): use contextid, or `cstrace record`, which chooses. Failing that, " +
               others;
    }
    return "the kernel could not start tracing. Most likely " + others + "; `cstrace doctor` checks";
}

}  // namespace

std::vector<Gap> find_untraced_time(const OrderedRecords& records, const Session& session, const Origin& origin) {
    if (origin.emulated) return {};
    std::vector<Gap> gaps;
    const bool per_thread = !records.auxtraces.empty() && records.auxtraces.front().cpu < 0;
    bool paused = origin.recorder.starts_with("simpleperf") && simpleperf_has_flushed(records);
    for (const auto& [number, cpu] : activity_by_cpu(records)) {
        // A CPU on a shared sink may rightly have no AUX record, since the last CPU to stop copies for all. But a start
        // that succeeds gives a HW_ID record, on kernels that give any.
        const bool unreachable = cpu.starts > 0 && cpu.aux_records == 0 &&
                                 (records.hardware_ids.empty() ? per_thread : !records.hardware_ids.contains(number));
        if (unreachable) {
            gaps.push_back({GapCause::not_recorded, fmt::format("CPU {}", number),
                            "The workload ran on this CPU, which gave no trace: it cannot reach the chosen sink."});
        } else if (cpu.switches_in > 0 && cpu.starts == 0 && cpu.aux_records == 0 && !session.is_cpu_wide()) {
            gaps.push_back({GapCause::not_recorded, fmt::format("CPU {}", number),
                            "The workload ran on this CPU, which was not traced."});
        }
        // cstrace stops the workload first, or reports the pause itself.
        paused |= session.is_cpu_wide() && cpu.starts > 1 && !origin.recorder.starts_with("cstrace");
    }
    if (per_thread && has_untraced_child(records)) {
        gaps.push_back({GapCause::not_recorded, "new threads and children",
                        "A per-thread recording does not follow them: record without --per-thread."});
    }
    if (paused) {
        gaps.push_back({GapCause::not_recorded, "pauses in recording",
                        "The recorder stopped tracing to empty the sink, while the workload ran on."});
    }
    return gaps;
}

std::vector<Gap> find_strobing(std::span<const perf_event_attr> events, const perf_event_attr& etm_event) {
    std::vector<Gap> gaps;
    // `configid` is the upper half of config2. The one configuration that Linux has built in, autofdo, strobes.
    if (etm_event.config2 >> 32 != 0) {
        gaps.push_back({GapCause::not_recorded, std::string(strobing_detail),
                        "The event selects a CoreSight configuration, such as cs_etm/autofdo/, which turns tracing on "
                        "and off. The counts are a sample."});
    }
    // Linux 6.13 named this word `aux_action`. Its low bits are aux_start_paused, aux_pause and aux_resume.
    const auto pauses = [](const perf_event_attr& event) {
        constexpr size_t aux_action = offsetof(perf_event_attr, aux_sample_size) + sizeof(uint32_t);
        return (load<uint32_t>(reinterpret_cast<const uint8_t*>(&event) + aux_action) & 3) != 0;
    };
    if (std::ranges::any_of(events, pauses)) {
        gaps.push_back({GapCause::not_recorded, "AUX pause",
                        "An event has an aux-action that pauses tracing, and no record shows for how long."});
    }
    return gaps;
}

void blame_the_cut(const std::string& early_end, Trace& trace) {
    for (Fragment& fragment : trace.fragments) {
        for (std::optional<Gap>* gap : {&fragment.lost_before, &fragment.lost_after}) {
            if (*gap && (*gap)->cause == GapCause::lost_records) *gap = Gap{GapCause::incomplete_file, early_end};
        }
    }
}

std::string command_for_trace(const Origin& origin, std::span<const SideBand> side_band) {
    const std::vector<std::string>& words = origin.command_line;
    std::vector<std::string> workload;
    if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end())
        workload.assign(dashes + 1, words.end());
    // perf needs no "--", and then only the name that the workload took at its exec tells where its words begin.
    for (const SideBand& record : side_band) {
        const auto* thread = std::get_if<ThreadSeen>(&record);
        if (!workload.empty() || thread == nullptr || !thread->exec || words.empty()) continue;
        constexpr size_t longest_name = 15;
        const auto is_program = [&](const std::string& word) {
            return file_name(word).substr(0, longest_name) == thread->comm;
        };
        workload.assign(std::find_if(words.begin() + 1, words.end(), is_program), words.end());
        break;
    }
    std::string command = origin.emulated ? "cstrace record --emulate --" : "cstrace record --";
    for (const std::string& word : workload) command += ' ' + printable(quoted_for_shell(word));
    return workload.empty() ? command + " COMMAND" : command;
}

bool pipe_ends_early(const OrderedRecords& records, const Session& session) {
    const uint32_t last = records.last_record_type;
    const bool ends_round = last == perf::record::finished_round || last == PERF_RECORD_LOST_SAMPLES ||
                            (session.is_snapshot() && last == perf::record::auxtrace);
    const auto first = std::ranges::find(records.trace_records, TraceRecord::Kind::start, &TraceRecord::kind);
    if (!ends_round || first == records.trace_records.end()) return true;
    return session.start == Session::Start::on_exec &&
           std::ranges::none_of(records.trace_records, [&first](const TraceRecord& record) {
               return record.kind == TraceRecord::Kind::exit && record.tid == first->tid;
           });
}

const Gap* race_that_took_all(const OrderedRecords& records, const Trace& trace) {
    if (!records.aux_records.empty() || trace.origin.filtered) return nullptr;
    for (const Fragment& fragment : trace.fragments) {
        if (fragment.lost_before && fragment.lost_before->cause == GapCause::driver_race) return &*fragment.lost_before;
    }
    const auto race = std::ranges::find(trace.losses, GapCause::driver_race, &Gap::cause);
    return race != trace.losses.end() ? &*race : nullptr;
}

std::string explain_no_trace(const OrderedRecords& records, const AuxtraceInfo& info, const Trace& trace) {
    const auto cut = std::ranges::find(trace.losses, GapCause::incomplete_file, &Gap::cause);
    if (cut != trace.losses.end()) return "the file ends before any trace: " + cut->detail;
    uint64_t announced = 0;
    bool failed_start = false;
    for (const AuxRecord& aux : records.aux_records) {
        announced += aux.size;
        failed_start |= aux.has(PERF_AUX_FLAG_TRUNCATED);
    }
    if (announced > 0 && info.snapshot) {
        return "no snapshot was taken: send the recorder SIGUSR2, or have it take one at the end (perf record -Se)";
    }
    if (announced > 0) {
        return fmt::format(
            "its AUX records announce {} of trace, but the recorder stored none of it. It drops trace when it falls "
            "behind: record again{}",
            size_text(announced),
            trace.origin.recorder.starts_with("simpleperf") ? " with a larger --user-buffer-size" : "");
    }
    if (failed_start) return explain_failed_start(info);
    if (std::ranges::count(records.trace_records, TraceRecord::Kind::start, &TraceRecord::kind) == 0) {
        return "tracing never started: the workload did not run on a traced CPU while the event was enabled";
    }
    constexpr uint32_t non_secure_trace = 0xc, implemented_but_disabled = 0x8;
    if ((info.units.front().auth_status & non_secure_trace) == implemented_but_disabled) {
        return "the firmware does not allow trace of non-secure code (TRCAUTHSTATUS): enable non-invasive debug in it";
    }
    if (trace.origin.filtered) return "nothing ran inside the address filter: check its file and its symbol";
    if (const Gap* race = race_that_took_all(records, trace)) {
        return fmt::format(
            "CPUs shared {} and probably stopped together, and the driver then copies nothing out: record again, or on "
            "one CPU of each sink (-C)",
            race->detail);
    }
    return "tracing started, but the sink gave nothing. The workload may have run only on CPUs that cannot reach that "
           "sink: `cstrace topology` shows which can";
}

}  // namespace cstrace::tracefile
