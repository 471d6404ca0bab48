// The way into this folder: say what to record, and get a perf.data and an account of it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/request.h"
#include "tracefile/gap.h"

namespace cstrace::capture {

struct RecordResult {
    int status = 0;        // the command's exit status, or 128 plus the signal that killed it
    bool has_file = true;  // false if a runner was given a test that has nothing to trace
    uint64_t bytes = 0;
    uint64_t fragments = 0;
    uint64_t files = 0;              // of a Rotation
    std::string failure;             // if the request could not be met in full, though there is a recording
    std::string why_empty;           // the likely cause, if the last file holds no trace
    tracefile::GapCounts gaps;       // those that show without decoding
    std::vector<std::string> notes;  // worth telling the user afterwards

    std::vector<std::pair<std::string, uint64_t>> samples;  // by event, when sampling
    uint64_t lost_samples = 0;
};

// Records through the kernel or the emulator. If it cannot start, it throws and an earlier output is left alone.
// If it cannot go on, as when the disk is full, it throws once the command has ended by itself.
RecordResult record(const RecordRequest& request);

// The CPUs, sinks and event attributes that record() would use for Tracing. Nothing is opened or run.
std::string describe_plan(const RecordRequest& request);

// One line: how much was recorded, and whether anything was or may have been lost, with the remedy. Not for a
// Reduction, of which only the counts know that.
std::string closing_line(const RecordRequest& request, const RecordResult& result);

}  // namespace cstrace::capture
