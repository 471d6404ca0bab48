#include "capture/flags.h"

#include <filesystem>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "capture/process/procfs.h"
#include "capture/process/workload.h"
#include "tracefile/recording_folder.h"

namespace cstrace::capture {
namespace {

using FlagUse = std::pair<bool, std::string_view>;  // whether it was given, and its name

std::optional<pid_t> checked_pid(const TargetFlags& flags) {
    if (flags.pid && (*flags.pid == 0 || *flags.pid > std::numeric_limits<pid_t>::max())) {
        fail("there is no process {}", *flags.pid);
    }
    return flags.pid;
}

std::optional<uint64_t> parse_buffer_size(const std::string& text) {
    if (text.empty()) return std::nullopt;
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::optional<uint64_t> number = parse_number(text.substr(0, digits));
    const std::string unit = lower_case(text.substr(digits));
    int shift = 0;
    for (const std::string letter : {"", "k", "m", "g"}) {
        const bool matches = unit == letter || unit == letter + "b" || unit == letter + "ib";
        if (matches && number && *number > 0 && *number <= (uint64_t{1} << 40 >> shift)) return *number << shift;
        shift += 10;
    }
    fail("--buffer {} is not a size such as 512K or 16M", text);
}

Target make_target(const TargetFlags& flags) {
    if (flags.command.empty() && !flags.pid && !flags.all && flags.cpus.empty()) {
        fail("there is nothing to watch; give a command after --, or -p PID, or -a");
    }
    if (flags.pid && flags.all) fail("-p takes one process and -a takes all of them; choose one");
    if (flags.duration == 0.0) fail("--duration must be more than 0");
    return {flags.command, flags.duration};
}

// -C alone, with no command or process, means every process on those CPUs.
Scope make_scope(const TargetFlags& flags) {
    Scope scope{.cpus = flags.cpus, .kernel = flags.kernel};
    if (const std::optional<pid_t> pid = checked_pid(flags)) {
        scope.subject = Scope::Process{*pid};
    } else if (flags.all || flags.command.empty()) {
        scope.subject = Scope::Machine{};
    }
    return scope;
}

void check_output(const RecordFlags& flags) {
    if (flags.output.empty() || flags.output == "-") fail("a recording needs a file; name one with -o");
    std::error_code ignored;
    if (!flags.command.empty() && std::filesystem::equivalent(flags.output, flags.command.front(), ignored)) {
        fail("{} is the program to record; choose another output", flags.output);
    }
}

Emulation make_emulation(const RecordFlags& flags) {
    const FlagUse hardware_only[] = {{flags.pid.has_value(), "-p"},        {flags.all, "-a"},
                                     {!flags.cpus.empty(), "-C"},          {flags.kernel, "--kernel"},
                                     {!flags.filters.empty(), "--filter"}, {!flags.sink.empty(), "--sink"},
                                     {!flags.buffer.empty(), "--buffer"},  {flags.snapshot, "--snapshot"},
                                     {flags.cycles, "--cycles"},           {flags.sysfs != "/sys", "--sysfs"}};
    for (const auto& [given, flag] : hardware_only) {
        if (given) fail("{} needs trace hardware; --emulate records all of one command's user code", flag);
    }
    if (flags.command.empty()) fail("--emulate needs a program to run, as in `--emulate -- ./app`");
    return {flags.sysroot, flags.timestamps, flags.qemu};
}

Tracing make_tracing(const RecordFlags& flags) {
    if (!flags.sysroot.empty()) fail("--sysroot applies only to --emulate");
    if (!flags.qemu.empty()) fail("--qemu applies only to --emulate");
    if (flags.lossless && flags.snapshot) {
        fail("--lossless keeps all trace and --snapshot only the latest; choose one");
    }
    Tracing tracing{.scope = make_scope(flags),
                    .filters = flags.filters,
                    .sink = flags.sink,
                    .buffer_size = parse_buffer_size(flags.buffer),
                    .timestamps = flags.timestamps,
                    .cycles = flags.cycles,
                    .sysfs = flags.sysfs};
    if (flags.lossless) tracing.policy = Tracing::Lossless{};
    if (flags.snapshot) tracing.policy = Tracing::Snapshot{};
    return tracing;
}

Sampling make_sampling(const RecordFlags& flags) {
    const FlagUse trace_only[] = {{flags.emulate, "--emulate"},    {!flags.filters.empty(), "--filter"},
                                  {!flags.sink.empty(), "--sink"}, {flags.lossless, "--lossless"},
                                  {flags.snapshot, "--snapshot"},  {flags.timestamps, "--timestamps"},
                                  {flags.cycles, "--cycles"},      {flags.sysfs != "/sys", "--sysfs"}};
    for (const auto& [given, flag] : trace_only) {
        if (given) fail("{} is for tracing, and -e samples instead; choose one", flag);
    }
    return {make_scope(flags), flags.events, parse_buffer_size(flags.buffer), flags.call_chains};
}

// A value that cannot be read is reported before any contradiction between flags.
void check_values(const RecordFlags& flags) {
    checked_pid(flags);
    parse_buffer_size(flags.buffer);
}

}  // namespace

RecordRequest make_record_request(const RecordFlags& flags) {
    check_values(flags);
    check_output(flags);
    if (flags.call_chains && flags.events.empty()) fail("-g is for samples, so add -e; trace holds every call anyway");
    RecordRequest request{.output = flags.output};
    if (tracefile::asks_for_recording_folder(flags.output)) {
        request.recording_folder = flags.output;
        request.output = tracefile::new_recording_in(flags.output, flags.command.empty() ? "perf" : flags.command[0]);
    }
    if (flags.emulate) request.mode = make_emulation(flags);
    request.target = make_target(flags);
    if (!flags.emulate) request.mode = make_tracing(flags);
    if (!flags.events.empty()) request.mode = make_sampling(flags);
    return request;
}

RecordRequest make_dry_run_request(RecordFlags flags) {
    check_values(flags);
    if (flags.emulate) fail("--dry-run plans the use of trace hardware, and --emulate uses none");
    if (!flags.events.empty()) fail("--dry-run plans the use of trace hardware, and -e uses none");
    if (const std::optional<pid_t> pid = checked_pid(flags)) process_of(*pid);
    if (!flags.command.empty()) find_program(flags.command.front());
    if (flags.command.empty() && !flags.pid && !flags.all) {
        if (!flags.filters.empty() && !flags.kernel) fail("to plan a --filter, give the command too");
        flags.command = {"true"};
    }
    return make_record_request(flags);
}

CountRequest make_count_request(const TargetFlags& flags, std::vector<std::string> events) {
    Scope scope = make_scope(flags);
    return {make_target(flags), std::move(scope), std::move(events)};
}

}  // namespace cstrace::capture
