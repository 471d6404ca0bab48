#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/input/input_list.h"
#include "analysis/input/trace_input.h"

namespace cstrace::analysis {

// Sees each trace while it is open, with the counts that are about to be added to the total.
using TraceCallback = std::function<void(TraceInput&, decode::Profile&)>;
// The same for each stored profile.
using StoredCallback = std::function<void(const std::string& path, decode::Profile&)>;

// Adds up traces and stored profiles, and keeps the chosen binaries. The binaries of a stored profile get their image
// where it can be found. Refuses a file of samples. An input that cannot be read is a gap, if another can be.
decode::Profile load_profile(const std::vector<std::string>& paths, const InputOptions& options,
                             const TraceCallback& on_trace = {}, const StoredCallback& on_stored = {});

// As load_profile(), but stops at the first file of samples and returns those. A pipe cannot be opened a second time.
std::variant<decode::Profile, tracefile::Samples> load_profile_or_samples(const std::vector<std::string>& paths,
                                                                          const InputOptions& options,
                                                                          const TraceCallback& on_trace = {},
                                                                          const StoredCallback& on_stored = {});

}  // namespace cstrace::analysis
