#pragma once

#include <memory>
#include <string>

#include "tracefile/code_sources.h"
#include "tracefile/samples.h"

namespace cstrace::tracefile {

// `path` names the file in messages.
TraceOrSamples read_perf_data(std::shared_ptr<const MappedFile> mapped, const std::string& path,
                              const CodeSources& sources = {});

}  // namespace cstrace::tracefile
