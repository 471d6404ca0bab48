#include "capture/request.h"

#include "base/error.h"

namespace cstrace::capture {
namespace {

template <typename Policy>
const Policy* policy_of(const RecordRequest& request) {
    if (const auto* tracing = std::get_if<Tracing>(&request.mode)) return std::get_if<Policy>(&tracing->policy);
    const auto* emulation = std::get_if<Emulation>(&request.mode);
    return emulation != nullptr ? std::get_if<Policy>(&emulation->policy) : nullptr;
}

}  // namespace

const Snapshot* RecordRequest::snapshot() const { return policy_of<Snapshot>(*this); }
const Strobe* RecordRequest::strobe() const { return policy_of<Strobe>(*this); }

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
