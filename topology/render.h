#pragma once

#include <string>

#include "topology/topology.h"

namespace cstrace::topology {

// A table of sinks, then trees that grow from each sink towards the CPUs.
std::string render_text(const Topology& topology);
std::string render_json(const Topology& topology);
std::string render_dot(const Topology& topology);

}  // namespace cstrace::topology
