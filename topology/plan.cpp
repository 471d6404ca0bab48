#include "topology/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::topology {
namespace {

std::string sink_names(const Topology& topology, const std::vector<size_t>& sinks, std::string_view separator) {
    std::vector<std::string> names;
    for (const size_t sink : sinks) {
        if (names.size() == 6) return join(names, separator) + "...";
        names.push_back(topology.devices[sink].name);
    }
    return join(names, separator);
}

}  // namespace

// No board calls a sink plain "etr0", so that means the first ETR, whatever this kernel calls it.
std::vector<size_t> sinks_named(const Topology& topology, const std::string& typed) {
    const std::string name = lower_case(typed);
    std::vector<size_t> usable;
    std::vector<size_t> matches;
    std::vector<std::string> spellings;
    std::map<std::string, int> seen;
    for (size_t i = 0; i < topology.devices.size(); ++i) {
        const Device& device = topology.devices[i];
        if (device.role != Role::sink && device.role != Role::link_sink) continue;
        if (device.usable_sink) usable.push_back(i);
        const std::string kind = lower_case(kind_of(device));
        const std::string numbered = kind + std::to_string(device.cpu.value_or(seen[kind]++));
        for (const std::string& alias : {lower_case(device.name), lower_case(device.firmware_name), kind, numbered}) {
            if (name == alias || name == "tmc_" + alias) matches.push_back(i);
            if (device.usable_sink) spellings.push_back(alias);
        }
    }
    matches.erase(std::unique(matches.begin(), matches.end()), matches.end());
    const std::string choice = usable.empty() ? "this machine has none that can be used"
                                              : "this machine has " + sink_names(topology, usable, ", ");
    if (matches.empty()) fail("there is no sink {}; {}{}", typed, choice, suggestion(typed, spellings));
    const Device& first = topology.devices[matches.front()];
    std::erase_if(matches, [&](size_t sink) { return !topology.devices[sink].usable_sink; });
    if (matches.empty()) {
        fail("{} {}, so Linux cannot read trace from it; {}", first.name,
             first.kind == Kind::tpiu ? "sends trace off the chip" : "has no buffer for perf", choice);
    }
    return matches;
}

namespace {

class Planner {
public:
    Planner(const Topology& topology, const PlanRequest& request) : topology_(topology), request_(request) {
        if (!request.sink.empty()) named_ = sinks_named(topology, request.sink);
    }

    Plan plan() {
        for (const int cpu : request_.cpus.value_or(CpuSet())) check_exists(cpu);
        std::map<size_t, std::vector<int>> queues;
        for (const int cpu : topology_.online()) {
            if (const std::optional<size_t> sink = sink_for(cpu)) queues[*sink].push_back(cpu);
        }
        for (auto& [sink, queue] : queues) {
            std::stable_partition(queue.begin(), queue.end(),
                                  [&](int cpu) { return request_.preferred.contains(cpu); });
        }
        // Sinks take turns, so that where trace IDs run out each still has its share.
        for (size_t turn = 0; turn < topology_.cpus.size(); ++turn) {
            for (const auto& [sink, queue] : queues) {
                if (turn < queue.size()) admit(queue[turn], sink);
            }
        }
        refuse_if_short();
        return plan_;
    }

private:
    void check_exists(int cpu) const {
        if (topology_.cpus.contains(cpu) && topology_.cpus.at(cpu).online) return;
        fail("CPU {} {}; the online ones are {}", cpu,
             topology_.cpus.contains(cpu) ? "is offline" : "is offline or does not exist",
             cpu_list(topology_.online()));
    }

    void leave_out(int cpu, const std::string& reason) {
        plan_.left_out[reason].insert(cpu);
        if (request_.cpus && request_.cpus->contains(cpu)) refused_[reason].insert(cpu);
    }

    std::optional<size_t> sink_for(int cpu) {
        const std::vector<size_t>& sinks = topology_.cpus.at(cpu).sinks;
        const auto best = named_.empty() ? sinks.begin() : std::ranges::find_first_of(sinks, named_);
        if (request_.cpus && !request_.cpus->contains(cpu)) {
            leave_out(cpu, "not in -C");
        } else if (const std::string obstacle = topology_.obstacle(cpu); !obstacle.empty()) {
            leave_out(cpu, obstacle);
        } else if (best == sinks.end()) {
            const bool own_only = sinks.size() == 1 && topology_.devices[sinks[0]].kind == Kind::trbe;
            leave_out(cpu, fmt::format("no path to {}, only to {}", sink_names(topology_, named_, " or "),
                                       own_only ? "each CPU's own TRBE" : sink_names(topology_, sinks, " and ")));
        } else {
            return *best;
        }
        return std::nullopt;
    }

    void admit(int cpu, size_t sink) {
        const Device& device = topology_.devices[sink];
        std::set<uint8_t>& on_sink = ids_on_[sink];
        if (!on_sink.empty() && !request_.one_cpu_per_sink.empty()) {
            return leave_out(cpu, "a sink serves only one CPU " + request_.one_cpu_per_sink);
        }
        const uint64_t wanted = (on_sink.size() + 1) * request_.sink_bytes_per_cpu;
        if (!on_sink.empty() && !request_.cpus && device.size && *device.size < wanted) {
            return leave_out(cpu, fmt::format("more CPUs would fill the {} of {} faster than it can be emptied",
                                              size_text(*device.size), device.name));
        }
        std::set<uint8_t>& taken = request_.ids == IdScheme::global ? all_ids_ : on_sink;
        const auto is_free = [&](int id) { return id >= 1 && id <= int{trace_id_count} && !taken.contains(id); };
        int id = 0x10 + 2 * cpu;
        if (request_.ids == IdScheme::fixed && device.kind == Kind::trbe) {
            id = 1 + (id - 1) % int{trace_id_count};  // its trace is not framed, so the ID is only a name in the file
        } else if (request_.ids == IdScheme::fixed) {
            id = fixed_trace_id(cpu);
            if (!is_free(id)) return leave_out(cpu, "this kernel gives them no valid trace ID of their own; 6.12 does");
        } else if (taken.size() == trace_id_count) {
            return leave_out(cpu, request_.ids == IdScheme::global
                                      ? "this kernel has only 111 trace IDs in all; choose CPUs with -C"
                                      : "a sink has only 111 trace IDs; choose CPUs with -C");
        } else if (!is_free(id)) {
            for (id = 1; !is_free(id);) ++id;
        }
        on_sink.insert(id);
        all_ids_.insert(id);
        plan_.traced[cpu] = {sink, static_cast<uint8_t>(id)};
    }

    void refuse_if_short() const {
        std::vector<std::string> lines;
        for (const auto& [reason, cpus] : request_.cpus || !plan_.traced.empty() ? refused_ : plan_.left_out) {
            lines.push_back(fmt::format("cannot trace {}: {}", cpus_text(cpus), reason));
        }
        if (!lines.empty()) throw Error(join(lines, "\n"));
    }

    const Topology& topology_;
    const PlanRequest& request_;
    std::vector<size_t> named_;
    Plan plan_;
    std::map<std::string, CpuSet> refused_;
    std::map<size_t, std::set<uint8_t>> ids_on_;
    std::set<uint8_t> all_ids_;
};

}  // namespace

CpuSet Plan::cpus() const {
    CpuSet cpus;
    for (const auto& [cpu, assignment] : traced) cpus.insert(cpu);
    return cpus;
}

std::map<size_t, CpuSet> Plan::cpus_by_sink() const {
    std::map<size_t, CpuSet> groups;
    for (const auto& [cpu, assignment] : traced) groups[assignment.sink].insert(cpu);
    return groups;
}

Plan make_plan(const Topology& topology, const PlanRequest& request) { return Planner(topology, request).plan(); }

}  // namespace cstrace::topology
