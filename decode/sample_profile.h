// Samples, with their processes and the code at their addresses.
#pragma once

#include <string>
#include <vector>

#include "decode/memory/code_library.h"
#include "tracefile/samples.h"

namespace cstrace::decode {

using tracefile::SampleWeight;

struct SampledStack {
    size_t event = 0;
    int32_t pid = -1;
    std::string process;           // its last name
    std::vector<Location> frames;  // the innermost first; each has a binary
    SampleWeight weight;
};

class SampleProfile {
public:
    // `samples` must outlive this.
    SampleProfile(const tracefile::Samples& samples, disasm::SearchPaths paths);

    const tracefile::Samples& samples;
    std::vector<SampledStack> stacks;
    GapCounts gaps;  // the recording's own, and one for each sample in code that was not found

    // By event.
    std::vector<SampleWeight> totals() const;

private:
    Location with_kallsyms(Location location);

    CodeLibrary library_;
    std::optional<std::shared_ptr<const disasm::Image>> kallsyms_;
    std::map<const Binary*, Binary> named_by_kallsyms_;
};

}  // namespace cstrace::decode
