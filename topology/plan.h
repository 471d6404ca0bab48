// Chooses the CPUs to trace, and a sink for each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/topology.h"

namespace cstrace::topology {

constexpr size_t trace_id_count = 111;  // 1 to 0x6f

// What old kernels always give a CPU, and newer ones if it is valid and free.
constexpr uint8_t fixed_trace_id(int cpu) { return (0x10 + 2 * cpu) & 0x7f; }

// How the kernel gives out trace IDs.
enum class IdScheme : uint8_t {
    per_sink,  // from Linux 6.12
    global,    // from about 6.3
    fixed,     // see fixed_trace_id()
};

struct PlanRequest {
    std::string sink;            // a name, a kind and number such as "etr0", or a kind; empty: the best of any kind
    std::optional<CpuSet> cpus;  // all of these must be traced; without them, as many as can be
    CpuSet preferred;            // where there is a choice, these first
    IdScheme ids = IdScheme::per_sink;
    std::string one_cpu_per_sink;     // if not empty, why, as in "on this kernel"
    uint64_t sink_bytes_per_cpu = 0;  // without `cpus`, give a sink no more CPUs than have this much each
};

struct Assignment {
    size_t sink = 0;
    uint8_t trace_id = 0;  // the likely one: the kernel has the last word
};

struct Plan {
    std::map<int, Assignment> traced;        // by CPU; never empty
    std::map<std::string, CpuSet> left_out;  // the other online CPUs, by reason

    CpuSet cpus() const;
    std::map<size_t, CpuSet> cpus_by_sink() const;
    bool shares_a_sink() const { return cpus_by_sink().size() < traced.size(); }
};

// The usable sinks that a name stands for; see PlanRequest::sink. Throws if there are none.
std::vector<size_t> sinks_named(const Topology& topology, const std::string& typed);

// Throws if no CPU can be traced, or one of `request.cpus` cannot.
Plan make_plan(const Topology& topology, const PlanRequest& request);

}  // namespace cstrace::topology
