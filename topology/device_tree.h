// The CoreSight graph as the device tree gives it, for kernels that show no connections/.
#pragma once

#include <vector>

#include "topology/sysfs.h"
#include "topology/topology.h"

namespace cstrace::topology {

// `nodes` holds each device's node, or an empty path. Returns whether there was any link.
bool link_from_device_tree(std::vector<Device>& devices, const std::vector<Path>& nodes);

}  // namespace cstrace::topology
