// Saves what a sysfs session, started with enable_sink and enable_source, has left in its sinks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cstrace::capture {

struct DumpRequest {
    std::string output;
    std::string sink;  // empty: those that are enabled, or failing that, all that hold trace
    std::vector<std::string> command_line;
};

struct DumpResult {
    std::string summary;
    std::vector<std::string> notes;
};

// Writes a perf.data in its directory form, with the trace units' registers and the kernel's code. It writes to no
// file in sysfs, so a session that is running goes on. The kernel hands a sink's contents out only once.
DumpResult dump_sinks(const DumpRequest& request);

}  // namespace cstrace::capture
