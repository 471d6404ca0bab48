#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "topology/render.h"

namespace cstrace::topology {
namespace {

class TreePrinter {
public:
    explicit TreePrinter(const Topology& topology) : topology_(topology), inputs_(topology.devices.size()) {
        for (size_t i = 0; i < topology.devices.size(); ++i) {
            const Device& device = topology.devices[i];
            for (const size_t output : device.outputs) inputs_[output].push_back(i);
            if (device.kind != Kind::trbe || !device.cpu || !topology.cpus.contains(*device.cpu)) continue;
            if (const std::optional<size_t> unit = topology.cpus.at(*device.cpu).source) inputs_[i].push_back(*unit);
        }
    }

    std::string print() {
        std::vector<size_t> roots;
        for (size_t i = 0; i < inputs_.size(); ++i) {
            const auto carries_trace = [&](size_t next) { return topology_.devices[next].role != Role::helper; };
            const bool feeds_another = std::ranges::any_of(inputs_, [&](const std::vector<size_t>& inputs) {
                return carries_trace(&inputs - inputs_.data()) && std::ranges::count(inputs, i) != 0;
            });
            if (carries_trace(i) && !feeds_another) roots.push_back(i);
        }
        std::stable_partition(roots.begin(), roots.end(), [&](size_t i) { return topology_.devices[i].usable_sink; });
        for (const std::vector<size_t>& group : grouped(roots)) print_group(group, "", "");
        return text_;
    }

private:
    // Trace units of online CPUs and TRBEs come by the hundred, so more than four alike share a line.
    std::vector<std::vector<size_t>> grouped(const std::vector<size_t>& devices) const {
        std::map<Kind, std::vector<size_t>> alike;
        for (const size_t i : devices) {
            if (is_online_unit(i)) alike[topology_.devices[i].kind].push_back(i);
        }
        std::vector<std::vector<size_t>> groups;
        for (const size_t i : devices) {
            const std::vector<size_t>& same = alike[topology_.devices[i].kind];
            if (!is_online_unit(i) || same.size() <= 4) {
                groups.push_back({i});
            } else if (same.front() == i) {
                groups.push_back(same);
            }
        }
        return groups;
    }

    bool is_online_unit(size_t i) const {
        const std::optional<int> cpu = topology_.devices[i].cpu;
        return cpu && topology_.cpus.contains(*cpu) && topology_.cpus.at(*cpu).online;
    }

    std::string label(const std::vector<size_t>& group, bool is_root) const {
        const Device& device = topology_.devices[group.front()];
        std::vector<std::string> facts{std::string(kind_of(device))};
        if (device.size) facts.push_back(size_text(*device.size));
        CpuSet cpus;
        for (const size_t i : group) {
            if (const std::optional<int> cpu = topology_.devices[i].cpu) cpus.insert(*cpu);
        }
        if (!cpus.empty()) facts.push_back(cpus_text(cpus));
        if (device.cpu && !is_online_unit(group.front())) facts.emplace_back("offline");
        if (device.role == Role::sink && !device.usable_sink) facts.emplace_back("no use to perf");
        if (device.in_sysfs_session) facts.emplace_back("enabled through sysfs");
        const bool leads_on = device.role == Role::link || device.role == Role::source;
        if (is_root && leads_on && topology_.links != LinkEvidence::none) facts.emplace_back("dead end");
        const std::string last = group.size() > 1 ? ".." + topology_.devices[group.back()].name : "";
        return fmt::format("{} ({})", printable(device.name + last), join(facts, ", "));
    }

    void print_group(const std::vector<size_t>& group, const std::string& branch, const std::string& indent) {
        std::vector<size_t> inputs;
        for (const size_t i : group) inputs.insert(inputs.end(), inputs_[i].begin(), inputs_[i].end());
        const bool repeated = !shown_.insert(group.front()).second && !inputs.empty();
        text_ += branch + label(group, branch.empty()) + (repeated ? ", as above\n" : "\n");
        if (repeated) return;
        const std::vector<std::vector<size_t>> children = grouped(inputs);
        for (const std::vector<size_t>& child : children) {
            const bool last = &child == &children.back();
            print_group(child, indent + (last ? "└─ " : "├─ "), indent + (last ? "   " : "│  "));
        }
    }

    const Topology& topology_;
    std::vector<std::vector<size_t>> inputs_;
    std::set<size_t> shown_;
    std::string text_;
};

std::string sink_table(const Topology& topology) {
    struct Row {
        std::string name;
        std::string kind;
        std::string size;
        CpuSet reaching;
        CpuSet default_for;
    };
    std::vector<Row> rows;
    size_t width = 4;
    for (size_t i = 0; i < topology.devices.size(); ++i) {
        const Device& sink = topology.devices[i];
        if (!sink.usable_sink) continue;
        const std::string name = sink.kind == Kind::trbe ? "trbe (one each)" : printable(sink.name);
        if (rows.empty() || rows.back().name != name) {
            rows.push_back({name, std::string(kind_of(sink)), sink.size ? size_text(*sink.size) : "-"});
        }
        width = std::max(width, name.size());
        for (const int cpu : topology.reaching(i)) {
            rows.back().reaching.insert(cpu);
            if (topology.cpus.at(cpu).sinks.front() == i) rows.back().default_for.insert(cpu);
        }
    }
    if (rows.empty()) return "There is no sink that perf can use.\n";
    constexpr std::string_view columns = "{:<{}}  {:<6}{:<9}{:<17} {}\n";
    std::string text = fmt::format(columns, "Sink", width, "Kind", "Size", "Reached by", "Default for");
    for (const Row& row : rows) {
        text += fmt::format(columns, row.name, width, row.kind, row.size, cpus_text(row.reaching),
                            cpus_text(row.default_for));
    }
    return text;
}

std::string remarks(const Topology& topology) {
    std::string text;
    std::map<std::string_view, uint64_t> helpers;
    for (const Device& device : topology.devices) {
        if (device.role == Role::helper) ++helpers[kind_of(device)];
    }
    for (const auto& [kind, count] : helpers)
        text += fmt::format("Not on the path of trace: {}.\n", counted(count, kind));
    std::map<std::string, CpuSet> obstacles;
    for (const auto& [number, cpu] : topology.cpus)
        obstacles[cpu.online ? topology.obstacle(number) : "offline"].insert(number);
    obstacles.erase("");
    for (const auto& [reason, cpus] : obstacles) {
        text += fmt::format("Cannot trace {}: {}.\n", cpus_text(cpus), printable(reason));
    }
    const auto is_shared_sink = [](const Device& device) { return device.usable_sink && device.kind != Kind::trbe; };
    if (topology.links == LinkEvidence::none && std::ranges::any_of(topology.devices, is_shared_sink)) {
        text += "This kernel does not show the links. `cstrace record` asks it which sinks each CPU really reaches.\n";
    }
    return text.empty() ? text : "\n" + text;
}

}  // namespace

std::string render_text(const Topology& topology) {
    return sink_table(topology) + "\n" + TreePrinter(topology).print() + remarks(topology);
}

}  // namespace cstrace::topology
