#pragma once

#include <string>
#include <vector>

#include "base/descriptor.h"
#include "capture/perf/kernel_text.h"
#include "capture/request.h"

namespace cstrace::capture {

// The kernel looks a path up each time that the filter is set, by when the file may be gone or rebuilt, and takes no
// space or comma in one. So it is given files that we hold open.
struct AddressFilter {
    std::string for_kernel;
    std::string for_people;
    std::vector<Descriptor> files;
    std::string doubt;  // why the kernel may fail to match a file; usually empty
};

// From the request's --filter options. `kernel` is null without --kernel.
// Throws if they need more than `comparator_pairs` ranges, which the kernel would accept and then fail to start.
AddressFilter make_address_filter(const Target& target, const Tracing& tracing, const KernelText* kernel,
                                  unsigned comparator_pairs);

}  // namespace cstrace::capture
