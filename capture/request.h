// What to record, and how. Each mode holds only the settings that apply to it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "topology/cpu_list.h"

namespace cstrace::capture {

// What runs, and for how long. Where the Scope is a running process or the machine, the command only sets how long
// the recording lasts, as in `-a -- sleep 5`, and may be empty.
struct Target {
    std::vector<std::string> command;
    std::optional<double> seconds;
};

// Whose code the kernel's perf events watch, and where.
struct Scope {
    struct Command {};
    struct Process {
        pid_t pid;
    };
    struct Machine {};

    std::variant<Command, Process, Machine> subject;
    std::string cpus;     // as in "0-3,8"; empty: every CPU that can be used
    bool kernel = false;  // the kernel's code as well as user code

    bool is_machine() const { return std::holds_alternative<Machine>(subject); }
    std::optional<pid_t> pid() const;
    // Nothing without -C. Throws if `cpus` is no list.
    std::optional<topology::CpuSet> chosen_cpus() const;
};

// CoreSight trace, through the kernel's cs_etm events.
struct Tracing {
    // What happens when trace comes faster than it can be saved.
    struct Plain {};     // some is lost, and the workload is never held up
    struct Lossless {};  // the workload is paused
    struct Snapshot {};  // the oldest is overwritten, and the rest is saved only on request and at the end

    Scope scope;
    std::variant<Plain, Lossless, Snapshot> policy;
    std::vector<std::string> filters;  // SYMBOL, FILE or SYMBOL@FILE
    std::string sink;                  // empty: the best that each CPU reaches
    std::optional<uint64_t> buffer_size;
    bool timestamps = false;
    bool cycles = false;
    std::string sysfs = "/sys";

    bool is_lossless() const { return std::holds_alternative<Lossless>(policy); }
    bool is_snapshot() const { return std::holds_alternative<Snapshot>(policy); }
};

// Samples of PMU or software events.
struct Sampling {
    Scope scope;
    std::vector<std::string> events;  // each is "EVENT[:PERIOD],..."
    std::optional<uint64_t> buffer_size;
    bool call_chains = false;
};

// The trace that an ETM would give of the command's user code, made under QEMU.
struct Emulation {
    std::string sysroot;
    bool timestamps = false;
    std::string qemu;  // empty: see find_qemu()
};

// Told what the user should know at once, such as that the workload is kept on some CPUs.
using Announce = std::function<void(const std::string&)>;

struct RecordRequest {
    Target target;
    std::variant<Tracing, Sampling, Emulation> mode;
    std::string output = "perf.data";
    std::optional<std::string> recording_folder;  // with `-o FOLDER/`, in which `output` is a new file
    std::vector<std::string> command_line;        // cstrace's own, for the file to keep
    Announce announce = [](const std::string&) {};
};

struct CountRequest {
    Target target;
    Scope scope;
    std::vector<std::string> events;  // each is "EVENT,..."; a usual few if there are none
    Announce announce = [](const std::string&) {};
};

}  // namespace cstrace::capture
