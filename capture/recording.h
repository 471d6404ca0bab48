// The way into this folder: say what to record, and get a perf.data and an account of it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "topology/cpu_list.h"
#include "tracefile/gap.h"

namespace cstrace::capture {

struct RecordRequest {
    std::string output = "perf.data";
    std::vector<std::string> command_line;  // cstrace's own, for the file to keep

    // What to trace. A command given with `pid` or `everything` only sets how long the recording lasts.
    std::vector<std::string> command;
    std::optional<pid_t> pid;
    bool everything = false;
    std::string cpus;  // as in "0-3,8"; empty: every CPU that can be traced
    std::optional<double> seconds;
    bool kernel = false;
    std::vector<std::string> filters;  // SYMBOL, FILE or SYMBOL@FILE

    // How.
    std::string sink;  // empty: the best that each CPU reaches
    std::optional<uint64_t> buffer_size;
    bool lossless = false;
    bool snapshot = false;
    bool timestamps = false;
    bool cycles = false;
    std::string sysfs = "/sys";

    std::vector<std::string> events;  // each is "EVENT[:PERIOD],..."; if there are any, sample them instead of tracing
    bool call_chains = false;

    bool emulate = false;
    std::string sysroot;

    // Told what the user should know at once, such as that the workload is kept on some CPUs.
    std::function<void(const std::string&)> announce = [](const std::string&) {};

    bool traces_everything() const { return everything || (command.empty() && !pid); }
    // Nothing without -C. Throws if it is no list.
    std::optional<topology::CpuSet> chosen_cpus() const;
    // Throws unless there is one thing to watch, for some time.
    void check_target() const;
};

struct RecordResult {
    int status = 0;  // the command's exit status, or 128 plus the signal that killed it
    uint64_t bytes = 0;
    uint64_t fragments = 0;
    tracefile::GapCounts gaps;       // those that show without decoding
    std::vector<std::string> notes;  // worth telling the user afterwards

    std::vector<std::pair<std::string, uint64_t>> samples;  // by event, with `events`
    uint64_t lost_samples = 0;
};

// Records through the kernel or the emulator. If it cannot start, it throws and an earlier output is left alone.
RecordResult record(const RecordRequest& request);

// The CPUs, sinks and event attributes that record() would use. Nothing is opened or run.
std::string describe_plan(const RecordRequest& request);

// One line: how much was recorded, and whether anything was or may have been lost, with the remedy.
std::string closing_line(const RecordRequest& request, const RecordResult& result);

}  // namespace cstrace::capture
