// What to record, and how. Each mode holds only the settings that apply to it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/descriptor.h"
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

using Duration = std::chrono::nanoseconds;

// A call that saves a snapshot.
struct Trigger {
    std::string function;
    std::string file;                     // empty: whichever program or library has the function
    std::optional<Duration> slower_than;  // if set, the snapshot is saved as such a call returns
};

// What happens when trace comes faster than it can be saved.
struct Plain {};     // some is lost, and the workload is never held up
struct Lossless {};  // the workload is paused
struct Snapshot {    // the oldest is overwritten, and the rest is saved only on certain occasions
    std::optional<Trigger> trigger;
    std::optional<uint64_t> most;  // the recording ends with this many
};
struct Strobe {  // tracing is on for only part of each period
    Duration on;
    Duration period;
};

// CoreSight trace, through the kernel's cs_etm events.
struct Tracing {
    Scope scope;
    std::variant<Plain, Lossless, Snapshot, Strobe> policy;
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
    std::variant<Lossless, Snapshot, Strobe> policy;
    std::optional<uint64_t> buffer_size;  // of a snapshot
};

// Told what the user should know at once, such as that the workload is kept on some CPUs.
using Announce = std::function<void(const std::string&)>;

// Where trace goes.
struct OneFile {};
struct Stream {
    int fd = -1;  // which is open for writing
};
struct Rotation {
    std::optional<Duration> period;  // without one, each snapshot gets a file
};
// Nowhere: it is cut into parts, and each is counted and thrown away.
struct Reduction {
    // Gets each part as a whole perf.data in memory, in order, on a thread of its own. The recorder's caller sets it.
    std::function<void(const Descriptor& part)> count;
    std::string code_folder;  // gets `binaries` and `kcore_dir`, which serve all parts
    uint64_t part_size = 8 << 20;
};

struct RecordRequest {
    Target target;
    std::variant<Tracing, Sampling, Emulation> mode;
    std::variant<OneFile, Stream, Rotation, Reduction> destination;
    std::string output = "perf.data";  // a Rotation's files are named after it, and a Reduction does not use it
    std::optional<std::string> recording_folder;  // with `-o FOLDER/`, in which `output` is a new file
    std::vector<std::string> command_line;        // cstrace's own, for the file to keep
    Announce announce = [](const std::string&) {};
    Announce warn = [](const std::string&) {};  // of a failure that record() throws only once the workload has ended

    bool is_in_parts() const {
        return std::holds_alternative<Rotation>(destination) || std::holds_alternative<Reduction>(destination);
    }
    // Null for any other policy.
    const Snapshot* snapshot() const;
    const Strobe* strobe() const;
};

struct CountRequest {
    Target target;
    Scope scope;
    std::vector<std::string> events;  // each is "EVENT,..."; a usual few if there are none
    Announce announce = [](const std::string&) {};
};

}  // namespace cstrace::capture
