#include "capture/flags.h"

#include <filesystem>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "capture/durations.h"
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

std::optional<Trigger> parse_trigger(const RecordFlags& flags) {
    const std::optional<Duration> slower_than = parse_duration(flags.slower_than);
    if (!slower_than && !flags.slower_than.empty())
        fail("--slower-than {} is not a time such as 200us, 5ms or 1s", flags.slower_than);
    if (flags.trigger.empty()) return std::nullopt;
    const size_t at = flags.trigger.find('@');
    if (at == std::string::npos) return Trigger{flags.trigger, "", slower_than};
    return Trigger{flags.trigger.substr(0, at), flags.trigger.substr(at + 1), slower_than};
}

std::optional<Strobe> parse_strobe(const std::string& text) {
    constexpr std::chrono::microseconds shortest(10);
    if (text.empty()) return std::nullopt;
    const size_t slash = std::min(text.find('/'), text.size() - 1);
    const std::optional<Duration> on = parse_duration(text.substr(0, slash));
    const std::optional<Duration> period = parse_duration(text.substr(slash + 1));
    if (!on || !period) fail("--strobe {} is not two times such as 1ms/100ms", text);
    if (*on >= *period) fail("--strobe {} leaves no time untraced; give the window first, and then the period", text);
    if (*on < shortest) fail("--strobe {} asks for too short a window; the least is {}", text, duration_text(shortest));
    return Strobe{*on, *period};
}

// A trigger, or a limit on snapshots, can only mean the flight recorder.
bool wants_snapshots(const RecordFlags& flags) {
    return flags.snapshot || !flags.trigger.empty() || flags.max_snapshots;
}

// Leaves `policy` as it is unless the flags ask for another.
template <typename Policy>
void choose_policy(const RecordFlags& flags, Policy& policy) {
    const std::optional<Trigger> trigger = parse_trigger(flags);
    if (flags.lossless && wants_snapshots(flags)) {
        fail("--lossless keeps all trace and --snapshot only the latest; choose one");
    }
    if (!flags.strobe.empty() && (flags.lossless || wants_snapshots(flags))) {
        fail("--strobe takes a sample of the trace, and {}; choose one",
             flags.lossless ? "--lossless keeps all of it" : "--snapshot keeps the latest");
    }
    if (!flags.slower_than.empty() && !trigger)
        fail("--slower-than times the calls of one function; name it with --trigger");
    if (flags.max_snapshots == 0) fail("--max-snapshots must be at least 1");
    if (flags.lossless) policy = Lossless{};
    if (wants_snapshots(flags))
        policy = Snapshot{trigger, trigger ? std::optional(flags.max_snapshots.value_or(1)) : flags.max_snapshots};
    if (const std::optional<Strobe> strobe = parse_strobe(flags.strobe)) policy = *strobe;
}

void check_destination(const RecordFlags& flags, const std::string& output) {
    if (output.empty()) fail("a recording needs a file; name one with -o");
    std::error_code ignored;
    if (!flags.command.empty() && std::filesystem::equivalent(output, flags.command.front(), ignored)) {
        fail("{} is the program to record; choose another output", output);
    }
    if (flags.reduce && flags.rotate) fail("--reduce writes one profile and --rotate many files of trace; choose one");
    if ((flags.reduce || flags.rotate) && wants_snapshots(flags))
        fail("--snapshot saves little, and {} is for all of a long run; choose one",
             flags.reduce ? "--reduce" : "--rotate");
    if (flags.rotate && (!flags.output || output == "-")) fail("--rotate needs a folder for its files, as in -o runs/");
    if (flags.rotate && *flags.rotate < 0.001) fail("--rotate must be at least 0.001");
    if (output == "-" && flags.kernel && !flags.reduce && flags.events.empty()) {
        fail(
            "--kernel writes a folder, which cannot go into a pipe; record to a file, and then run `cstrace archive "
            "-o -`");
    }
}

void choose_destination(const RecordFlags& flags, RecordRequest& request) {
    request.output = flags.output.value_or(flags.reduce ? "profile.json" : "perf.data");
    check_destination(flags, request.output);
    if (flags.rotate || tracefile::asks_for_recording_folder(request.output)) {
        request.recording_folder = request.output;
        request.output = tracefile::new_recording_in(request.output, flags.command.empty() ? "perf" : flags.command[0]);
        if (flags.reduce) request.output = tracefile::profile_of_recording(request.output);
        if (flags.max_snapshots > 1) request.destination = Rotation{};
    }
    if (request.output == "-") request.destination = Stream{};
    if (flags.rotate) {
        const std::chrono::duration<double> period(std::min(*flags.rotate, 1e9));
        request.destination = Rotation{std::chrono::duration_cast<Duration>(period)};
    }
    if (!flags.reduce) return;
    Reduction reduction;
    if (const std::optional<uint64_t> buffer = parse_buffer_size(flags.buffer)) reduction.part_size = 2 * *buffer;
    request.destination = reduction;
}

Emulation make_emulation(const RecordFlags& flags) {
    const FlagUse hardware_only[] = {{flags.pid.has_value(), "-p"},
                                     {flags.all, "-a"},
                                     {!flags.cpus.empty(), "-C"},
                                     {flags.kernel, "--kernel"},
                                     {!flags.filters.empty(), "--filter"},
                                     {!flags.sink.empty(), "--sink"},
                                     {!flags.buffer.empty() && !wants_snapshots(flags) && !flags.reduce, "--buffer"},
                                     {flags.cycles, "--cycles"},
                                     {flags.sysfs != "/sys", "--sysfs"}};
    for (const auto& [given, flag] : hardware_only) {
        if (given) fail("{} needs trace hardware; --emulate records all of one command's user code", flag);
    }
    if (flags.command.empty()) fail("--emulate needs a program to run, as in `--emulate -- ./app`");
    Emulation emulation{flags.sysroot, flags.timestamps, flags.qemu, Lossless{}, parse_buffer_size(flags.buffer)};
    choose_policy(flags, emulation.policy);
    return emulation;
}

Tracing make_tracing(const RecordFlags& flags) {
    if (!flags.sysroot.empty()) fail("--sysroot applies only to --emulate");
    if (!flags.qemu.empty()) fail("--qemu applies only to --emulate");
    Tracing tracing{.scope = make_scope(flags),
                    .filters = flags.filters,
                    .sink = flags.sink,
                    .buffer_size = parse_buffer_size(flags.buffer),
                    .timestamps = flags.timestamps,
                    .cycles = flags.cycles,
                    .sysfs = flags.sysfs};
    choose_policy(flags, tracing.policy);
    if (!flags.trigger.empty() && tracing.scope.is_machine())
        fail("--trigger watches one workload; give a command or -p, and no -a");
    return tracing;
}

Sampling make_sampling(const RecordFlags& flags) {
    const FlagUse trace_only[] = {{flags.emulate, "--emulate"},
                                  {!flags.filters.empty(), "--filter"},
                                  {!flags.sink.empty(), "--sink"},
                                  {flags.lossless, "--lossless"},
                                  {flags.snapshot, "--snapshot"},
                                  {flags.timestamps, "--timestamps"},
                                  {flags.cycles, "--cycles"},
                                  {flags.sysfs != "/sys", "--sysfs"},
                                  {!flags.trigger.empty(), "--trigger"},
                                  {!flags.slower_than.empty(), "--slower-than"},
                                  {flags.max_snapshots.has_value(), "--max-snapshots"},
                                  {!flags.strobe.empty(), "--strobe"},
                                  {flags.reduce, "--reduce"},
                                  {flags.rotate.has_value(), "--rotate"}};
    for (const auto& [given, flag] : trace_only) {
        if (given) fail("{} is for tracing, and -e samples instead; choose one", flag);
    }
    return {make_scope(flags), flags.events, parse_buffer_size(flags.buffer), flags.call_chains};
}

// A value that cannot be read is reported before any contradiction between flags.
void check_values(const RecordFlags& flags) {
    checked_pid(flags);
    parse_buffer_size(flags.buffer);
    parse_trigger(flags);
    parse_strobe(flags.strobe);
}

}  // namespace

RecordRequest make_record_request(const RecordFlags& flags) {
    check_values(flags);
    RecordRequest request;
    choose_destination(flags, request);
    if (flags.call_chains && flags.events.empty()) fail("-g is for samples, so add -e; trace holds every call anyway");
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
