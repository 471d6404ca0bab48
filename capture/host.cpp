#include "capture/host.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <cstdlib>

#include "base/text.h"
#include "capture/perf/event_set.h"
#include "topology/sysfs.h"

namespace cstrace::capture {
namespace {

using topology::text_in;

// The first namespace of each kind has a fixed inode number.
bool in_other_namespace(const std::string& link, std::string_view first) {
    std::error_code error;
    const std::string name = std::filesystem::read_symlink(link, error);
    return !error && name != first;
}

uint64_t own_status_field(std::string_view key) {
    for (const std::string& line : split(text_in("/proc/self/status"), '\n')) {
        if (line.starts_with(key)) return std::strtoull(line.c_str() + key.size(), nullptr, 16);
    }
    return 0;
}

std::string find_hypervisor(const topology::Path& sysfs) {
    const std::string identity = text_in(sysfs / "firmware/devicetree/base/compatible") +
                                 text_in(sysfs / "class/dmi/id/sys_vendor") +
                                 text_in(sysfs / "class/dmi/id/product_name") + text_in(sysfs / "hypervisor/type");
    const auto says = [&](std::string_view sign) { return identity.find(sign) != std::string::npos; };
    if (says("metal")) return "";
    if (says("dummy-virt") || says("QEMU") || says("KVM")) return "QEMU or KVM";
    if (says("Virtual Machine")) return "Hyper-V";
    for (const char* name : {"Amazon EC2", "Google Compute Engine", "VMware", "Parallels", "Apple Virtual", "xen"}) {
        if (says(name)) return name;
    }
    return "";
}

}  // namespace

bool in_pid_namespace(pid_t pid) {
    return in_other_namespace(pid == ::getpid() ? "/proc/self/ns/pid" : fmt::format("/proc/{}/ns/pid", pid),
                              "pid:[4026531836]");
}

Host read_host(const std::string& sysfs) {
    Host host{.sysfs = sysfs, .topology = topology::read_topology(sysfs)};
    utsname system{};
    ::uname(&system);
    host.architecture = system.machine;
    host.hypervisor = find_hypervisor(sysfs);
    host.container = topology::is_present("/.dockerenv") || topology::is_present("/run/.containerenv");
    host.pid_namespace = in_pid_namespace(::getpid());
    host.seccomp = own_status_field("Seccomp:") != 0;

    const std::string paranoid = text_in("/proc/sys/kernel/perf_event_paranoid");
    if (!paranoid.empty()) host.paranoid = std::atoi(paranoid.c_str());
    // Being root in a user namespace counts for nothing here.
    const bool nested = in_other_namespace("/proc/self/ns/user", "user:[4026531837]");
    const uint64_t capabilities = nested ? 0 : own_status_field("CapEff:");
    const auto capable = [&](int capability) { return (capabilities >> capability & 1) != 0; };
    host.may_monitor = capable(CAP_SYS_ADMIN) || capable(CAP_PERFMON);

    rlimit lock{};
    ::getrlimit(RLIMIT_MEMLOCK, &lock);
    if (!capable(CAP_IPC_LOCK) && host.paranoid != -1 && lock.rlim_cur != RLIM_INFINITY) {
        const uint64_t each = topology::number_in("/proc/sys/kernel/perf_event_mlock_kb").value_or(0) << 10;
        host.lockable_bytes = each * host.topology.online().size() + lock.rlim_cur;
    }
    return host;
}

std::vector<std::string> other_tracers() {
    std::vector<std::string> tracers;
    for (const pid_t pid : list_processes()) {
        if (pid == ::getpid()) continue;
        for (const std::string& line : split(text_in(fmt::format("/proc/{}/maps", pid)), '\n')) {
            // A ring of records is at offset 0, so any other offset is an AUX ring.
            if (!line.ends_with("[perf_event]") || split(line, ' ').at(2) == "00000000") continue;
            tracers.push_back(fmt::format("{} (pid {})", text_in(fmt::format("/proc/{}/comm", pid)), pid));
            break;
        }
    }
    return tracers;
}

}  // namespace cstrace::capture
