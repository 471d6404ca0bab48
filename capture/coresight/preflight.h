// Most failures to trace return no errno. These trace the recorder itself for a moment, to find them beforehand.
#pragma once

#include <string>

#include "capture/coresight/setup.h"

namespace cstrace::capture {

// As make_trace_setup(), but what sysfs leaves in doubt is tried, and added to `host`. Throws the real cause unless
// every planned CPU gives trace.
TraceSetup make_tried_setup(const Target& target, const Tracing& tracing, Host& host, const KernelText* kernel);

// CPUs from this one on can be traced only by a kernel that gives out trace IDs as they are needed.
constexpr int first_cpu_without_fixed_id = 48;

// Why tracing did not start on these CPUs, given that it was not for its options.
std::string explain_failed_start(const topology::CpuSet& cpus, const Host& host,
                                 const std::vector<std::string>& tracers);

std::string explain_empty_kernel_trace(const Host& host);

// As explain_refusal(), with the causes that are particular to cs_etm.
std::string explain_trace_refusal(const Refusal& refusal, const TraceSetup& setup, const Host& host);

}  // namespace cstrace::capture
