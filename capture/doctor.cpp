#include "capture/doctor.h"

#include <algorithm>

#include "capture/pmu/checks.h"

namespace cstrace::capture {

std::vector<Check> examine_machine(const std::string& sysfs) {
    const Host host = read_host(sysfs);
    std::vector<Check> checks = run_checks(host, other_tracers());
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
