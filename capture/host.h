// The facts about this machine and this user that decide what can be recorded. Reading them changes nothing.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/topology.h"

namespace cstrace::capture {

struct Host {
    std::string sysfs;
    topology::Topology topology;
    std::string architecture;  // "aarch64"
    std::string hypervisor;    // empty on bare metal
    bool container = false;
    bool pid_namespace = false;
    bool seccomp = false;
    bool trace_lacks_thread_ids = false;  // although sysfs offers them; known only after a trial

    std::optional<int> paranoid;  // none if the kernel has no perf events
    bool may_monitor = false;     // CAP_SYS_ADMIN, or CAP_PERFMON where that is enough
    // How much the rings of all CPUs may take together; none if there is no limit.
    std::optional<uint64_t> lockable_bytes;

    // False if `sysfs` is a copy, of which the running kernel can tell nothing.
    bool is_live() const { return sysfs == "/sys"; }
    bool is_arm() const { return architecture.starts_with("a"); }
    // Whether the user may do what needs perf_event_paranoid at `level` or below.
    bool allows(int level) const { return paranoid && (may_monitor || *paranoid <= level); }
};

Host read_host(const std::string& sysfs);

// Empty unless this user may read it.
std::string read_kernel_log();

// The processes that have an AUX ring mapped, as in "perf (pid 812)", as far as this user can see.
std::vector<std::string> other_tracers();

}  // namespace cstrace::capture
