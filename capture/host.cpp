#include "capture/host.h"

#include <linux/capability.h>
#include <sys/klog.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "capture/perf/kernel_event.h"
#include "capture/process/procfs.h"
#include "topology/sysfs.h"

namespace cstrace::capture {
namespace {

using topology::text_in;

uint64_t own_status_field(std::string_view name) {
    return std::strtoull(status_field(this_process, name).c_str(), nullptr, 16);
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

// Above level 2, Debian's and Ubuntu's kernels ask for CAP_SYS_ADMIN, and others are content with CAP_PERFMON.
bool may_open_events() {
    perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
    attr.disabled = 1;
    try {
        const KernelEvent trial(attr, 0, -1);
        return true;
    } catch (const Refusal& refusal) {
        return refusal.code != EACCES;
    }
}

}  // namespace

Host read_host(const std::string& sysfs) {
    Host host{.sysfs = sysfs, .topology = topology::read_topology(sysfs)};
    utsname system{};
    ::uname(&system);
    host.architecture = system.machine;
    host.hypervisor = find_hypervisor(sysfs);
    host.container = topology::is_present("/.dockerenv") || topology::is_present("/run/.containerenv");
    host.pid_namespace = in_pid_namespace(this_process);
    host.seccomp = own_status_field("Seccomp") != 0;

    const std::string paranoid = text_in("/proc/sys/kernel/perf_event_paranoid");
    if (!paranoid.empty()) host.paranoid = std::atoi(paranoid.c_str());
    // Being root in a user namespace counts for nothing here.
    const uint64_t capabilities = in_user_namespace(this_process) ? 0 : own_status_field("CapEff");
    const auto capable = [&](int capability) { return (capabilities >> capability & 1) != 0; };
    host.may_monitor = capable(CAP_SYS_ADMIN) || (capable(CAP_PERFMON) && (host.paranoid <= 2 || may_open_events()));

    rlimit lock{};
    ::getrlimit(RLIMIT_MEMLOCK, &lock);
    if (!capable(CAP_IPC_LOCK) && host.paranoid != -1 && lock.rlim_cur != RLIM_INFINITY) {
        const uint64_t each = topology::number_in("/proc/sys/kernel/perf_event_mlock_kb").value_or(0) << 10;
        host.lockable_bytes = each * host.topology.online().size() + lock.rlim_cur;
    }
    return host;
}

std::string read_kernel_log() {
    constexpr int read_all = 3, buffer_size = 10;
    std::string log(std::max(0, ::klogctl(buffer_size, nullptr, 0)), '\0');
    log.resize(std::max(0, ::klogctl(read_all, log.data(), static_cast<int>(log.size()))));
    return log;
}

std::vector<std::string> other_tracers() {
    std::vector<std::string> tracers;
    for (const pid_t pid : list_processes()) {
        if (pid == ::getpid()) continue;
        for (const MemoryRegion& region : read_maps(pid)) {
            // A ring of records is at offset 0, so any other offset is an AUX ring.
            if (!region.path.ends_with("[perf_event]") || region.file_offset == 0) continue;
            tracers.push_back(fmt::format("{} (pid {})", thread_name(pid), pid));
            break;
        }
    }
    return tracers;
}

}  // namespace cstrace::capture
