// Copies executable anonymous memory out of running processes, for runtimes that write no jitdump.
//
// Hardware trace has no instruction bytes, and the kernel frees a process's memory before it reports the exit. So the
// memory is copied now and then while the process runs, and the last copy of each page is kept. Code that is written
// after the last copy is missing, and code that was overwritten before it is wrong, so a reader never calls such a
// result complete.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "base/descriptor.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

class AnonymousCode {
public:
    // Copies those of the writer's jit_processes() that are among `processes`, or all of them if that is null. Does
    // nothing if copying would then take more than a twentieth of the time.
    void copy_if_due(const tracefile::PerfWriter& writer, const std::set<pid_t>* processes);
    void write(tracefile::PerfWriter& writer) const;

    void copy(pid_t pid);
    // By address.
    const std::map<uint64_t, std::string>& pages_of(pid_t pid) { return pages_[pid]; }

private:
    void copy_range(pid_t pid, const Descriptor& memory, const Descriptor& page_map, uint64_t start, uint64_t end);

    std::map<pid_t, std::map<uint64_t, std::string>> pages_;
    uint64_t bytes_held_ = 0;
    std::chrono::steady_clock::time_point next_copy_;
};

}  // namespace cstrace::capture
