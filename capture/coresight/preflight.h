// Most failures to trace return no errno. These trace the recorder itself for a moment, to find them beforehand.
#pragma once

#include <string>

#include "capture/coresight/setup.h"

namespace cstrace::capture {

// Where sysfs shows no links, asks the kernel which sinks each CPU reaches.
void probe_paths(Host& host);

topology::IdScheme probe_id_scheme(const TraceSetup& setup);

// Throws the real cause unless every planned CPU gives trace.
void check_tracing_starts(const TraceSetup& setup, const Host& host);

// Why tracing did not start on these CPUs, given that it was not for its options.
std::string explain_failed_start(const topology::CpuSet& cpus, const Host& host,
                                 const std::vector<std::string>& tracers);

std::string explain_empty_kernel_trace(const Host& host);

// As explain_refusal(), with the causes that are particular to cs_etm.
std::string explain_trace_refusal(const Refusal& refusal, const TraceSetup& setup, const Host& host);

}  // namespace cstrace::capture
