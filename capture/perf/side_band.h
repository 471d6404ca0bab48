// What a reader needs besides trace or samples: threads, their mappings, and the identity of their code.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/perf/event_set.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// What every event of a recording has in attr.sample_type, at least.
constexpr uint64_t common_sample_type =
    PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

// Reads the trailer that common_sample_type puts on a record other than a sample.
tracefile::SampleId sample_id_of(Bytes body);

// The event that reports mappings, names, forks and exits, and context switches if asked.
EventSpec side_band_event(const topology::CpuSet& cpus, bool switches);

// The set's events, as the file describes them.
std::vector<tracefile::PerfEvent> describe_events(const EventSet& events);

// The kernel reports only changes, so these write what exists already, from /proc. Call them once side-band runs.
void describe_process(pid_t pid, tracefile::PerfWriter& writer);
void describe_all_processes(tracefile::PerfWriter& writer);

// {"[vdso]", its bytes}, which are the same in every native process. Empty if the kernel maps none.
std::map<std::string, Bytes> own_vdso();

// Gathers the build IDs of the files that the kernel reports mapped.
class BuildIds {
public:
    void add_from(Bytes records);
    // Reads the files for which the kernel gave none.
    std::vector<tracefile::BuildId> list() const;

private:
    std::map<std::string, std::string> by_path_;
};

// Completes the file, with a hash of the code in each mapped file that has no build ID, so that a rebuild shows,
// and with the files that describe generated code.
void finish_with_code_hashes(tracefile::PerfWriter& writer, tracefile::RecordingEnd end);

}  // namespace cstrace::capture
