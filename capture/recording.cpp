#include "capture/recording.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "capture/coresight/recorder.h"
#include "capture/emulator/recorder.h"
#include "capture/perf/side_band.h"
#include "capture/pmu/sampling.h"
#include "capture/process/workload.h"
#include "tracefile/open_trace.h"

namespace cstrace::capture {
namespace {

using tracefile::GapCause;

void check_emulated_request(const RecordRequest& request) {
    const std::pair<bool, std::string_view> hardware_only[] = {{request.pid.has_value(), "-p"},
                                                               {request.everything, "-a"},
                                                               {!request.cpus.empty(), "-C"},
                                                               {request.kernel, "--kernel"},
                                                               {!request.filters.empty(), "--filter"},
                                                               {!request.sink.empty(), "--sink"},
                                                               {request.buffer_size.has_value(), "--buffer"},
                                                               {request.snapshot, "--snapshot"},
                                                               {request.cycles, "--cycles"},
                                                               {request.sysfs != "/sys", "--sysfs"}};
    for (const auto& [given, option] : hardware_only) {
        if (given) fail("{} needs trace hardware; --emulate records all of one command's user code", option);
    }
    if (request.command.empty()) fail("--emulate needs a program to run, as in `--emulate -- ./app`");
}

void check_request(const RecordRequest& request) {
    if (request.output.empty() || request.output == "-") fail("a recording needs a file; name one with -o");
    std::error_code ignored;
    if (!request.command.empty() && std::filesystem::equivalent(request.output, request.command.front(), ignored)) {
        fail("{} is the program to record; choose another output", request.output);
    }
    if (request.call_chains && request.events.empty())
        fail("-g is for samples, so add -e; trace holds every call anyway");
    if (request.emulate) check_emulated_request(request);
    request.check_target();
    if (request.emulate) return;
    if (!request.sysroot.empty()) fail("--sysroot applies only to --emulate");
    if (request.lossless && request.snapshot) {
        fail("--lossless keeps all trace and --snapshot only the latest; choose one");
    }
    if (request.lossless && request.traces_everything()) {
        fail("--lossless pauses what it traces, which cannot be the whole machine; give a command or -p, and no -a");
    }
}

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
    if (gap.cause == GapCause::wrapped && request.lossless) {
        return "The sink filled before the workload paused: run as root, on fewer CPUs (-C), or on a quieter machine.";
    }
    if (gap.cause == GapCause::wrapped && request.traces_everything()) {
        return "Use a larger --buffer or fewer CPUs, or trace one workload with --lossless.";
    }
    if (request.emulate) return "See above.";
    return gap.cause == GapCause::not_recorded && !gap.explanation.empty() ? gap.explanation
                                                                           : std::string(remedy_for(gap.cause));
}

}  // namespace

std::optional<topology::CpuSet> RecordRequest::chosen_cpus() const {
    std::optional<topology::CpuSet> chosen = topology::parse_cpu_list(cpus);
    if (!chosen && !cpus.empty()) fail("-C {} is not a list of CPUs such as 0-3,8", cpus);
    return chosen;
}

void RecordRequest::check_target() const {
    if (command.empty() && !pid && !everything && cpus.empty()) {
        fail("there is nothing to watch; give a command after --, or -p PID, or -a");
    }
    if (pid && everything) fail("-p takes one process and -a takes all of them; choose one");
    if (seconds == 0.0) fail("--duration must be more than 0");
}

RecordResult record(const RecordRequest& request) {
    check_request(request);
    if (!request.events.empty()) return record_samples(request);
    RecordResult result = request.emulate ? record_emulated(request) : record_trace(request);
    if (request.output != "/dev/null") read_back(request.output, result);
    return result;
}

std::string describe_plan(const RecordRequest& request) {
    if (request.emulate) fail("--dry-run plans the use of trace hardware, and --emulate uses none");
    if (!request.events.empty()) fail("--dry-run plans the use of trace hardware, and -e uses none");
    RecordRequest complete = request;
    if (request.pid) process_of(*request.pid);
    if (!request.command.empty()) find_program(request.command.front());
    if (request.command.empty() && !request.pid && !request.everything) {
        if (!request.filters.empty() && !request.kernel) fail("to plan a --filter, give the command too");
        complete.command = {"true"};
    }
    check_request(complete);
    return describe_trace_plan(complete);
}

std::string closing_line(const RecordRequest& request, const RecordResult& result) {
    if (!request.events.empty()) return sampling_summary(request, result);
    if (request.output == "/dev/null") return "the trace was thrown away";
    const std::string amount =
        fmt::format("{} of {}trace in {} written to {}", size_text(result.bytes), request.emulate ? "emulated " : "",
                    counted(result.fragments, "fragment"), request.output);
    if (result.gaps.empty()) return result.bytes == 0 ? amount : amount + "; nothing was lost";
    std::map<GapCause, uint64_t> counts;
    for (const auto& [gap, count] : result.gaps) counts[gap.cause] += count;
    std::vector<std::string> causes;
    causes.reserve(counts.size());
    for (const auto& [cause, count] : counts)
        causes.push_back(fmt::format("{}: {}", name_of(cause), with_commas(count)));
    const tracefile::Gap& first = result.gaps.begin()->first;
    if (request.snapshot && first.cause == GapCause::wrapped) {
        return amount + "; older trace was overwritten, and a larger --buffer would keep more";
    }
    const bool certain = counts.size() > 1 || first.cause != GapCause::driver_race;
    return fmt::format("{}; trace {} lost ({}). {}", amount, certain ? "was" : "may have been", join(causes, ", "),
                       remedy(request, first));
}

}  // namespace cstrace::capture
