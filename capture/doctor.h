#pragma once

#include <string>
#include <vector>

#include "capture/checks.h"

namespace cstrace::capture {

// Every check of trace and of the PMU, in the order in which to fix them. Of a copy of /sys, only those that need no
// trial.
std::vector<Check> examine_machine(const std::string& sysfs);

// The CoreSight devices. Throws the cause if there are none.
topology::Topology find_devices(const std::string& sysfs);

}  // namespace cstrace::capture
