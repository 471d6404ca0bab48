// Adds up the parts of a recording while it is being made, so that the trace need never be stored.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/input/input_options.h"
#include "base/descriptor.h"
#include "base/temporary_folder.h"

namespace cstrace::analysis {

class Reducer {
public:
    explicit Reducer(InputOptions options);

    // Where the recorder leaves the code that all parts share: the folders `binaries` and `kcore_dir`.
    const std::string& code_folder() const { return code_.path(); }
    // `part` is a whole perf.data. One that cannot be read is a gap. Throws CheckFailed if it fails --verify.
    void add(const Descriptor& part);

    const decode::Profile& total() const { return total_; }
    uint64_t trace_bytes() const { return trace_bytes_; }
    // The total, with the inputs in `paths` added, and cut down to the chosen binaries. Throws if it has no
    // instructions.
    decode::Profile finish(const std::vector<std::string>& paths = {});

private:
    void count(const Descriptor& part);

    InputOptions options_;
    TemporaryFolder code_;
    decode::Profile total_;
    uint64_t trace_bytes_ = 0;
    std::string why_empty_;
    std::set<std::string> said_;
};

}  // namespace cstrace::analysis
