#include "capture/doctor.h"

#include <algorithm>

#include "base/text.h"
#include "capture/coresight/preflight.h"
#include "capture/pmu/checks.h"

namespace cstrace::capture {
namespace {

// The CPUs that a plan leaves out although nothing is wrong with them. Those with an obstacle have checks of their own.
Check check_plan(const topology::Plan& plan, const Host& host) {
    std::vector<std::string> reasons;
    for (const auto& [reason, cpus] : plan.left_out) {
        if (host.topology.obstacle(*cpus.begin()).empty()) reasons.push_back(topology::cpus_text(cpus) + ": " + reason);
    }
    if (reasons.empty())
        return {"trace-ids", Verdict::ok, topology::cpus_text(plan.cpus()) + " can be traced together"};
    return {"trace-ids", Verdict::warning, "a recording leaves out " + join(reasons, "; "),
            "Workloads are kept off those CPUs, and -a does not see them. Name them with -C to trace them in place of "
            "others."};
}

// Prepares a recording of a command just as `record` does. Where the machine allows, that includes the trial.
std::vector<Check> check_recording(Host& host, bool may_try) {
    const Tracing tracing{.sysfs = host.sysfs};
    try {
        if (may_try) {
            const TraceSetup setup = make_tried_setup({}, tracing, host, nullptr);
            return {check_plan(setup.plan, host),
                    {"trial", Verdict::ok, "tracing starts on " + topology::cpus_text(setup.trace.cpus)}};
        }
        const topology::IdScheme ids = likely_id_scheme(host.topology.pmu.value_or(topology::Pmu()));
        return {check_plan(make_trace_setup({}, tracing, host, ids, nullptr).plan, host)};
    } catch (const Error& error) {
        const std::vector<std::string> lines = split(error.what(), '\n');
        return {{"trial", Verdict::failure, lines.front(),
                 lines.size() > 1 ? lines.back() : "`cstrace record --dry-run` shows the plan."}};
    }
}

}  // namespace

std::vector<Check> examine_machine(const std::string& sysfs) {
    Host host = read_host(sysfs);
    const std::vector<std::string> tracers = other_tracers();
    std::vector<Check> checks = run_checks(host, tracers);
    const topology::CpuSet online = host.topology.online();
    const auto can_be_traced = [&](int cpu) { return host.topology.obstacle(cpu).empty(); };
    if (host.topology.pmu && std::ranges::any_of(online, can_be_traced)) {
        const std::vector<Check> more = check_recording(host, host.is_live() && none_failed(checks) && tracers.empty());
        checks = run_checks(host, tracers);  // with what the trial has found
        checks.insert(checks.end(), more.begin(), more.end());
    }
    if (host.is_live()) std::ranges::move(diagnose_pmu(examine_pmu(host)), std::back_inserter(checks));
    return checks;
}

topology::Topology find_devices(const std::string& sysfs) {
    const Host host = read_host(sysfs);
    if (host.topology.devices.empty()) {
        if (const std::optional<Check> absent = check_for_trace_units(host)) throw Error(absent->message());
    }
    return host.topology;
}

}  // namespace cstrace::capture
