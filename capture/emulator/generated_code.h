#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "capture/emulator/plugin/channel.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// Gathers the versions of generated code. A version grows while its process runs, so its bytes are written last.
class GeneratedCodeStore {
public:
    explicit GeneratedCodeStore(tracefile::PerfWriter& writer) : writer_(writer) {}

    void add_version(int32_t pid, int32_t tid, const qemu::Message& message);
    void add_bytes(int32_t pid, const qemu::CodeLog& log);
    // All logs of the process have been added.
    void finish_process(int32_t pid);
    // Writes every version as far as it is known, for a file that ends here.
    void write_all() const;

private:
    struct Version {
        uint64_t number = 0;  // the writer's
        uint64_t size = 0;
        std::vector<uint32_t> words;  // up to the last that ran
    };

    void write(const std::map<uint32_t, Version>& versions) const;

    tracefile::PerfWriter& writer_;
    std::map<int32_t, std::map<uint32_t, Version>> versions_;  // by PID and mapping ID
};

}  // namespace cstrace::capture
