// The outcomes of conditions with no branch, such as CSEL's. They are in no trace, but an emulator can count them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cstrace::tracefile {

struct ConditionSite {
    uint64_t file_offset = 0;
    uint64_t held = 0;
    uint64_t failed = 0;

    bool operator==(const ConditionSite&) const = default;
};

// What one process ran of one file, between two execs.
struct ProcessConditions {
    int32_t pid = 0;
    std::string program;  // the file name of what the process was running
    std::string path;     // these three tell the file, as its mappings do
    std::string build_id;
    std::string code_hash;
    std::vector<ConditionSite> sites;  // by file offset

    bool operator==(const ProcessConditions&) const = default;
};

}  // namespace cstrace::tracefile
