#pragma once

#include <string>

#include "capture/kernel_text.h"
#include "capture/recording.h"

namespace cstrace::capture {

// Turns the request's --filter options into the kernel's filter string. `kernel` is null without --kernel.
// Throws if they need more than `comparator_pairs` ranges, which the kernel would accept and then fail to start.
std::string make_address_filter(const RecordRequest& request, const KernelText* kernel, unsigned comparator_pairs);

}  // namespace cstrace::capture
