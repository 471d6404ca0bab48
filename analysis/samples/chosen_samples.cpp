#include "analysis/samples/chosen_samples.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {

void keep_chosen_samples(decode::SampleProfile& profile, const InputOptions& options) {
    if (profile.samples.taken.empty()) {
        fail("{} holds no samples: the workload was too short, or its events never happened",
             profile.samples.recording.path);
    }
    const auto fell_in = [](const decode::SampledStack& stack, const BinaryChoice& binaries) {
        return binaries.selects(stack.frames.front().binary->path);
    };
    std::erase_if(profile.stacks, [&](const auto& stack) { return !fell_in(stack, options.binaries); });
    if (profile.stacks.empty()) fail("no sample fell in {}", join(options.binaries.names, " or "));
    for (const std::string& name : options.binaries.names) {
        const BinaryChoice only{{name}};
        if (std::ranges::none_of(profile.stacks, [&](const auto& stack) { return fell_in(stack, only); })) {
            options.on_warning("no sample fell in " + name);
        }
    }
}

}  // namespace cstrace::analysis
