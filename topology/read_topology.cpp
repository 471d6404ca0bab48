#include <algorithm>
#include <array>

#include "base/text.h"
#include "topology/device_tree.h"
#include "topology/sysfs.h"
#include "topology/topology.h"

namespace cstrace::topology {
namespace {

bool mentions(std::string_view text, std::string_view word) { return text.find(word) != std::string_view::npos; }

Role read_role(const Path& directory) {
    const std::vector<std::string> lines = split(text_in(directory / "uevent"), '\n');
    for (const Role role : {Role::source, Role::link, Role::link_sink, Role::sink, Role::helper}) {
        if (std::ranges::count(lines, "DEVTYPE=" + std::string(name_of(role))) != 0) return role;
    }
    if (std::ranges::count(lines, "DEVTYPE=ect") != 0) return Role::helper;
    if (is_present(directory / "enable_source")) return Role::source;
    return is_present(directory / "enable_sink") ? Role::sink : Role::link;
}

// Old kernels name a device after its device-tree node, which may be anything, so the driver's name counts first.
Kind read_kind(const Path& directory, Role role) {
    struct Sign {
        Role role;
        std::string_view word;
        Kind kind;
    };
    constexpr std::array<Sign, 13> signs{{{Role::source, "stm", Kind::stm},
                                          {Role::source, "etm", Kind::etm},
                                          {Role::source, "ptm", Kind::etm},
                                          {Role::link, "funnel", Kind::funnel},
                                          {Role::link, "replicator", Kind::replicator},
                                          {Role::sink, "tpiu", Kind::tpiu},
                                          {Role::sink, "trbe", Kind::trbe},
                                          {Role::sink, "etr", Kind::etr},
                                          {Role::sink, "etb", Kind::etb},
                                          {Role::sink, "etf", Kind::etb},
                                          {Role::sink, "smb", Kind::smb},
                                          {Role::helper, "cti", Kind::cti},
                                          {Role::helper, "catu", Kind::catu}}};
    const std::string name = directory.filename();
    if (role == Role::link_sink) return Kind::etf;
    if (role == Role::source && name.starts_with("ete")) return Kind::ete;
    if (is_present(directory / "buf_modes_available")) return Kind::etr;
    std::error_code ignored;
    const std::string driver = std::filesystem::read_symlink(directory.parent_path() / "driver", ignored).filename();
    for (const std::string& text : {driver, name}) {
        for (const Sign& sign : signs) {
            if (sign.role == role && mentions(text, sign.word)) return sign.kind;
        }
    }
    return Kind::other;
}

std::optional<int> number_after(std::string_view prefix, const std::string& name) {
    if (!name.starts_with(prefix)) return std::nullopt;
    const std::optional<uint64_t> number = parse_number(name.substr(prefix.size()));
    if (!number || *number >= max_cpus) return std::nullopt;
    return static_cast<int>(*number);
}

Device read_device(const Path& directory, const Path& pmu) {
    Device device{.name = directory.filename(), .firmware_name = directory.parent_path().filename()};
    device.role = read_role(directory);
    device.kind = read_kind(directory, device.role);
    if (device.role == Role::source) device.in_sysfs_session = number_in(directory / "enable_source") == 1U;
    if (device.role != Role::sink && device.role != Role::link_sink) return device;

    device.in_sysfs_session = number_in(directory / "enable_sink") == 1U;
    // Of the files in mgmt/, this one alone reads no register.
    device.size = number_in(directory / (device.kind == Kind::smb ? "mgmt/buf_size" : "buffer_size"));
    device.sink_id = number_in(pmu / "sinks" / device.name);
    if (device.kind == Kind::trbe) device.cpu = number_after("trbe", device.name);
    // Before 6.12, sinks/ lists those that perf cannot use, too.
    device.usable_sink =
        device.kind != Kind::tpiu && !mentions(device.name, "dummy") && (device.sink_id || !is_present(pmu / "sinks"));
    return device;
}

UnitRegisters read_registers(const Path& unit) {
    const auto read = [&](const char* file) { return static_cast<uint32_t>(number_in(unit / file).value_or(0)); };
    if (is_present(unit / "mgmt/etmccer")) return {.idr1 = read("mgmt/etmidr"), .ccer = read("mgmt/etmccer")};
    return {.idr0 = read("trcidr/trcidr0"),
            .idr1 = read("trcidr/trcidr1"),
            .idr2 = read("trcidr/trcidr2"),
            .idr4 = read("trcidr/trcidr4"),
            .idr8 = read("trcidr/trcidr8"),
            .auth_status = read("mgmt/trcauthstatus"),
            .devarch = read("mgmt/trcdevarch"),
            .timestamp_source = number_in(unit / "ts_source")};
}

std::optional<Pmu> read_pmu(const Path& directory) {
    const std::optional<uint64_t> type = number_in(directory / "type");
    if (!type) return std::nullopt;
    Pmu pmu{.type = static_cast<uint32_t>(*type), .names_sinks = is_present(directory / "sinks")};
    for (const Path& file : entries_of(directory / "format")) {
        const std::vector<std::string> parts = split(text_in(file), ':');
        const std::optional<CpuSet> bits = parts.size() == 2 ? parse_cpu_list(parts[1]) : std::nullopt;
        if (!bits || *bits->rbegin() > 63) continue;
        pmu.format[file.filename()] = {static_cast<unsigned>(number_after("config", parts[0]).value_or(0)),
                                       static_cast<unsigned>(*bits->begin()), static_cast<unsigned>(bits->size())};
    }
    return pmu;
}

void read_links(Topology& topology, const std::vector<Path>& directories) {
    std::vector<Path> nodes;
    for (size_t i = 0; i < directories.size(); ++i) {
        nodes.push_back(resolved(directories[i].parent_path() / "of_node"));
        if (is_present(directories[i] / "connections")) topology.links = LinkEvidence::connections;
        for (const Path& link : entries_of(directories[i] / "connections")) {
            if (!link.filename().string().starts_with("out:")) continue;
            const auto peer = std::ranges::find(directories, resolved(link));
            if (peer != directories.end()) topology.devices[i].outputs.push_back(peer - directories.begin());
        }
    }
    if (topology.links == LinkEvidence::none && link_from_device_tree(topology.devices, nodes)) {
        topology.links = LinkEvidence::device_tree;
    }
}

void read_cpus(Topology& topology, const std::string& sysfs, const Path& pmu, const std::vector<Path>& directories) {
    for (const int cpu : online_cpus(sysfs)) topology.cpus[cpu].online = true;
    for (const Path& link : entries_of(pmu)) {
        const std::optional<int> number = number_after("cpu", link.filename());
        if (!number) continue;
        const auto unit = std::ranges::find(directories, resolved(link));
        if (unit == directories.end()) continue;
        Cpu& cpu = topology.cpus[*number];
        cpu.source = unit - directories.begin();
        if (cpu.online) cpu.registers = read_registers(*unit);  // an offline CPU's read as rubbish, with no error
        Device& device = topology.devices[unit - directories.begin()];
        device.cpu = number;
        if (device.kind != Kind::ete) device.kind = cpu.registers.is_ete() ? Kind::ete : Kind::etm;
    }
}

// The module for a device on the path of trace, by its device-tree `compatible` or its ACPI ID.
std::optional<std::string> module_for(const Path& device) {
    constexpr std::array<std::array<std::string_view, 2>, 17> modules{{{"coresight-etm4x", "coresight-etm4x"},
                                                                       {"embedded-trace", "coresight-etm4x"},
                                                                       {"ARMHC500", "coresight-etm4x"},
                                                                       {"coresight-etm3x", "coresight-etm3x"},
                                                                       {"coresight-tmc", "coresight-tmc"},
                                                                       {"ARMHC97C", "coresight-tmc"},
                                                                       {"ARMHC501", "coresight-tmc"},
                                                                       {"coresight-etb10", "coresight-etb10"},
                                                                       {"trace-buffer-ext", "coresight-trbe"},
                                                                       {"arm,trbe", "coresight-trbe"},
                                                                       {"-funnel", "coresight-funnel"},
                                                                       {"ARMHC9FF", "coresight-funnel"},
                                                                       {"ARMHC9FE", "coresight-funnel"},
                                                                       {"-replicator", "coresight-replicator"},
                                                                       {"ARMHC98D", "coresight-replicator"},
                                                                       {"ARMHC985", "coresight-replicator"},
                                                                       {"HISI03A1", "ultrasoc-smb"}}};
    const std::string identity = text_in(device / "of_node/compatible") + device.filename().string();
    for (const auto& [sign, module] : modules) {
        if (mentions(identity, sign)) return std::string(module);
    }
    const bool is_link = is_present(device / "of_node/in-ports") && is_present(device / "of_node/out-ports");
    if (is_link || mentions(identity, "CAV901A")) return "";  // the latter is ThunderX2's aggregator
    return std::nullopt;
}

std::vector<UnboundDevice> read_unbound(const Path& sysfs) {
    std::vector<UnboundDevice> unbound;
    for (const char* bus : {"bus/amba/devices", "bus/platform/devices"}) {
        for (const Path& device : entries_of(sysfs / bus)) {
            if (is_present(device / "driver")) continue;
            if (const auto module = module_for(device)) unbound.push_back({device.filename(), *module});
        }
    }
    return unbound;
}

std::set<std::string> read_modules(const Path& sysfs) {
    std::set<std::string> modules;
    for (const Path& entry : entries_of(sysfs / "module")) {
        std::string name = entry.filename();
        std::ranges::replace(name, '_', '-');
        if (name.starts_with("coresight") || name.starts_with("ultrasoc")) modules.insert(name);
    }
    // A driver that is built in has an entry there only if it has parameters.
    if (is_present(sysfs / "bus/platform/drivers/arm_trbe")) modules.insert("coresight-trbe");
    for (const Path& driver : entries_of(sysfs / "bus/amba/drivers")) modules.insert(driver.filename());
    return modules;
}

}  // namespace

Topology read_topology(const std::string& sysfs) {
    const Path root(sysfs);
    const Path pmu = root / "bus/event_source/devices/cs_etm";
    Topology topology{.has_bus = is_present(root / "bus/coresight"), .pmu = read_pmu(pmu)};
    std::vector<Path> directories;
    for (const Path& entry : entries_of(root / "bus/coresight/devices")) {
        const Path directory = resolved(entry);
        if (directory.empty()) continue;
        directories.push_back(directory);
        topology.devices.push_back(read_device(directory, pmu));
    }
    read_links(topology, directories);
    read_cpus(topology, sysfs, pmu, directories);
    topology.unbound = read_unbound(root);
    topology.modules = read_modules(root);
    find_sinks(topology);
    return topology;
}

}  // namespace cstrace::topology
