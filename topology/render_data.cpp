// The forms that programs read: JSON and DOT.
#include <fmt/format.h>

#include <array>

#include "base/json.h"
#include "base/text.h"
#include "topology/render.h"

namespace cstrace::topology {
namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json device_names(const Topology& topology, const std::vector<size_t>& devices) {
    Json names = Json::array();
    for (const size_t i : devices) names.push_back(topology.devices[i].name);
    return names;
}

Json device_json(const Topology& topology, size_t index) {
    const Device& device = topology.devices[index];
    Json json = {{"name", device.name},          {"firmware_name", device.firmware_name},
                 {"type", name_of(device.role)}, {"kind", lower_case(kind_of(device))},
                 {"cpu", or_null(device.cpu)},   {"outputs", device_names(topology, device.outputs)}};
    if (device.role == Role::sink || device.role == Role::link_sink) {
        json["usable"] = device.usable_sink;
        json["size"] = or_null(device.size);
        json["reached_by"] = topology.reaching(index);
    }
    return json;
}

std::string dot_escaped(std::string_view text) {
    std::string escaped;
    for (const char c : printable(text)) {
        if (c == '"' || c == '\\') escaped += '\\';
        escaped += c;
    }
    return escaped;
}

}  // namespace

std::string render_json(const Topology& topology) {
    constexpr std::array evidence{"connections", "device-tree", "unknown"};
    Json json = {{"format", "cstrace-topology"},
                 {"version", 1},
                 {"kernel_el", or_null(topology.pmu ? topology.pmu->kernel_el() : std::nullopt)},
                 {"links", evidence.at(static_cast<size_t>(topology.links))},
                 {"cpus", Json::array()},
                 {"devices", Json::array()},
                 {"without_driver", Json::array()}};
    for (const auto& [number, cpu] : topology.cpus) {
        const std::string obstacle = cpu.online ? topology.obstacle(number) : "offline";
        json["cpus"].push_back({{"cpu", number},
                                {"online", cpu.online},
                                {"source", cpu.source ? Json(topology.devices[*cpu.source].name) : Json()},
                                {"sinks", device_names(topology, cpu.sinks)},
                                {"obstacle", obstacle.empty() ? Json() : Json(obstacle)}});
    }
    for (size_t i = 0; i < topology.devices.size(); ++i) json["devices"].push_back(device_json(topology, i));
    for (const UnboundDevice& device : topology.unbound) {
        json["without_driver"].push_back({{"name", device.name}, {"module", device.module}});
    }
    return json_text(json);
}

std::string render_dot(const Topology& topology) {
    constexpr std::array shapes{"ellipse", "box", "cylinder", "cylinder", "plaintext"};  // by Role
    std::string text = "digraph coresight {\n  rankdir=LR;\n";
    for (size_t i = 0; i < topology.devices.size(); ++i) {
        const Device& device = topology.devices[i];
        if (device.kind == Kind::cti) continue;
        std::string label = fmt::format("{}\\n{}", dot_escaped(device.name), kind_of(device));
        if (device.size) label += ", " + size_text(*device.size);
        if (device.cpu) label += fmt::format(", CPU {}", *device.cpu);
        const bool useless = device.role == Role::sink && !device.usable_sink;
        text += fmt::format("  d{} [label=\"{}\", shape={}{}];\n", i, label,
                            shapes.at(static_cast<size_t>(device.role)), useless ? ", style=dashed" : "");
        for (const size_t output : device.outputs) text += fmt::format("  d{} -> d{};\n", i, output);
    }
    for (const auto& [number, cpu] : topology.cpus) {
        if (cpu.source && !cpu.sinks.empty() && topology.devices[cpu.sinks.front()].kind == Kind::trbe) {
            text += fmt::format("  d{} -> d{};\n", *cpu.source, cpu.sinks.front());
        }
    }
    return text + "}\n";
}

}  // namespace cstrace::topology
