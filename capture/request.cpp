#include "capture/request.h"

#include "base/error.h"

namespace cstrace::capture {

std::optional<pid_t> Scope::pid() const {
    const Process* process = std::get_if<Process>(&subject);
    return process != nullptr ? std::optional(process->pid) : std::nullopt;
}

std::optional<topology::CpuSet> Scope::chosen_cpus() const {
    std::optional<topology::CpuSet> chosen = topology::parse_cpu_list(cpus);
    if (!chosen && !cpus.empty()) fail("-C {} is not a list of CPUs such as 0-3,8", cpus);
    return chosen;
}

}  // namespace cstrace::capture
