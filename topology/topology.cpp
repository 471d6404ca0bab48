#include "topology/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cstrace::topology {
namespace {

// `start` and everything that its trace can get to, nearest first.
std::vector<size_t> downstream(const Topology& topology, size_t start) {
    std::vector<size_t> found{start};
    for (size_t i = 0; i < found.size(); ++i) {
        for (const size_t next : topology.devices[found[i]].outputs) {
            if (std::ranges::find(found, next) == found.end()) found.push_back(next);
        }
    }
    return found;
}

std::string missing_drivers(const Topology& topology) {
    std::vector<std::string> names;
    for (const UnboundDevice& device : topology.unbound) {
        if (names.size() < 3) names.push_back(device.name);
    }
    if (names.empty()) return "";
    const size_t more = topology.unbound.size() - names.size();
    return fmt::format("no driver has taken {}{}: {}", join(names, ", "),
                       more == 0 ? "" : fmt::format(" and {} more", more), topology.how_to_bind());
}

}  // namespace

std::string Topology::how_to_bind() const {
    std::set<std::string> wanted;
    for (const UnboundDevice& device : unbound) wanted.insert(device.module);
    std::vector<std::string> to_load;
    std::vector<std::string> steps;
    for (const std::string& module : wanted) {
        if (module.empty()) {
            steps.emplace_back("load the vendor's driver");
        } else if (!modules.contains(module)) {
            to_load.push_back(module);
        } else if (module == "coresight-trbe") {
            steps.emplace_back("boot with kpti=off, since the TRBE driver is loaded and refuses to work with KPTI");
        } else {
            steps.push_back(fmt::format("find in `dmesg` why {}, which is loaded, refused", module));
        }
    }
    if (!to_load.empty()) steps.insert(steps.begin(), fmt::format("run `modprobe -a {}`", join(to_load, " ")));
    return join(steps, ", and ");
}

std::optional<int> Pmu::kernel_el() const {
    const auto alias = format.find("contextid");
    const auto el2 = format.find("contextid2");
    if (alias == format.end() || el2 == format.end()) return std::nullopt;
    return alias->second.low == el2->second.low ? 2 : 1;
}

CpuSet Topology::online() const {
    CpuSet online;
    for (const auto& [number, cpu] : cpus) {
        if (cpu.online) online.insert(number);
    }
    return online;
}

CpuSet Topology::reaching(size_t device) const {
    CpuSet reaching;
    for (const auto& [number, cpu] : cpus) {
        if (!cpu.online || !cpu.source) continue;
        if (std::ranges::count(cpu.sinks, device) + std::ranges::count(downstream(*this, *cpu.source), device) != 0) {
            reaching.insert(number);
        }
    }
    return reaching;
}

std::string Topology::obstacle(int number) const {
    const Cpu& cpu = cpus.at(number);
    const std::string drivers = missing_drivers(*this);
    if (!cpu.source) return "no trace unit; " + (drivers.empty() ? "the firmware describes none" : drivers);
    if (cpu.registers.locked_by_firmware()) {
        return "the firmware forbids trace (TRCAUTHSTATUS); enable non-invasive debug (NIDEN) in its settings";
    }
    if (!cpu.sinks.empty()) return "";
    const size_t last = downstream(*this, *cpu.source).back();
    if (devices[last].role == Role::sink) {
        return fmt::format("trace reaches only {}, which Linux cannot read{}", devices[last].name,
                           drivers.empty() ? "" : "; " + drivers);
    }
    if (last == cpu.source && devices[last].kind == Kind::ete && drivers.empty()) {
        if (modules.contains("coresight-trbe")) {
            return "the ETE has no TRBE that Linux may use: the firmware keeps it or describes none, or an erratum "
                   "rules it out; `dmesg | grep arm_trbe` says which";
        }
        return "the ETE has no TRBE; run `modprobe coresight-trbe`, and boot with kpti=off, which it needs";
    }
    return fmt::format("the path to a sink ends at {}; {}", last == cpu.source ? "the trace unit" : devices[last].name,
                       drivers.empty() ? "check the firmware's graph, and `dmesg | grep -i coresight`" : drivers);
}

std::string_view name_of(Role role) {
    constexpr std::array names{"source", "link", "linksink", "sink", "helper"};
    return names.at(static_cast<size_t>(role));
}

std::string_view kind_of(const Device& device) {
    constexpr std::array names{"",    "ETM", "ETE",  "STM", "funnel", "replicator", "ETF",
                               "ETB", "ETR", "TRBE", "SMB", "TPIU",   "CTI",        "CATU"};
    return device.kind == Kind::other ? name_of(device.role) : names.at(static_cast<size_t>(device.kind));
}

void find_sinks(Topology& topology) {
    const auto rank = [&](size_t sink) {
        const Kind kind = topology.devices[sink].kind;
        return kind == Kind::trbe ? 0 : kind == Kind::etr ? 1 : 2;
    };
    for (auto& [number, cpu] : topology.cpus) {
        cpu.sinks.clear();
        if (!cpu.source) continue;
        cpu.sinks = downstream(topology, *cpu.source);
        for (size_t i = 0; i < topology.devices.size(); ++i) {
            const Device& device = topology.devices[i];
            const bool assumed = topology.links == LinkEvidence::none && device.kind != Kind::trbe;
            if (assumed || (device.kind == Kind::trbe && device.cpu == number)) cpu.sinks.push_back(i);
        }
        std::erase_if(cpu.sinks, [&](size_t i) { return !topology.devices[i].usable_sink; });
        std::ranges::stable_sort(cpu.sinks, {}, rank);
    }
}

}  // namespace cstrace::topology
