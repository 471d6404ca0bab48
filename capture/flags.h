// The flags of `record`, `stat` and `coverage` as they were typed, and the one place that turns them into a request.
// Each make_*() throws, naming the flags, if they contradict each other.
#pragma once

#include "capture/request.h"

namespace cstrace::capture {

struct TargetFlags {
    std::vector<std::string> command;
    std::optional<uint64_t> pid;
    bool all = false;
    std::string cpus;
    std::optional<double> duration;
    bool kernel = false;
};

struct RecordFlags : TargetFlags {
    std::optional<std::string> output;  // by default perf.data, or with `reduce`, profile.json
    std::vector<std::string> filters;
    std::string sink;
    std::string buffer;
    bool lossless = false;
    bool snapshot = false;
    std::string trigger;
    std::string slower_than;
    std::optional<uint64_t> max_snapshots;
    std::string strobe;
    bool reduce = false;
    std::optional<double> rotate;
    bool timestamps = false;
    bool cycles = false;
    std::string sysfs = "/sys";
    std::vector<std::string> events;
    bool call_chains = false;
    bool emulate = false;
    std::string sysroot;
    std::string qemu;
};

// The caller completes a Stream or a Reduction.
RecordRequest make_record_request(const RecordFlags& flags);

// For --dry-run, which plans for some command if the flags name no target.
RecordRequest make_dry_run_request(RecordFlags flags);

CountRequest make_count_request(const TargetFlags& flags, std::vector<std::string> events);

}  // namespace cstrace::capture
