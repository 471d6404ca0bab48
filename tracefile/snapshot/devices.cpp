#include "tracefile/snapshot/devices.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"
#include "tracefile/unit_names.h"

namespace cstrace::tracefile {
namespace {

uint8_t parse_spaces(const std::string& name) {
    using namespace space;
    static const std::map<std::string, uint8_t> named{{"el1n", el1_non_secure},
                                                      {"el1s", el1_secure},
                                                      {"el2", el2},
                                                      {"el2n", el2},
                                                      {"h", el2},
                                                      {"el2s", el2_secure},
                                                      {"el3", el3},
                                                      {"n", el1_non_secure | el2},
                                                      {"s", el1_secure | el2_secure | el3}};
    const auto found = named.find(lower_case(name));
    return found == named.end() ? any : found->second;
}

std::vector<Dump> read_dumps(const std::string& directory, const IniFile& file) {
    std::vector<Dump> dumps;
    for (const IniFile::Section& section : file.sections) {
        if (!section.name.starts_with("dump")) continue;
        if (dumps.size() == limit::snapshot_parts)
            fail("{} is refused: it has more than {} dumps", file.path, dumps.size());
        const auto number = [&](std::string_view key) {
            const IniFile::Entry* entry = section.find(key);
            return entry == nullptr || entry->value.empty() ? std::nullopt : std::optional(file.number(*entry));
        };
        file.required(section, "address");
        for (const IniFile::Entry& entry : section.entries) {
            if (section.text(entry.key) == entry.value) continue;
            fail("{}:{}: [{}] has a second {}; give each dump a section of its own", file.path, entry.line,
                 section.name, entry.key);
        }
        dumps.push_back({.path = snapshot_path(directory, file.required(section, "file")),
                         .address = number("address").value_or(0),
                         .offset = number("offset"),
                         .length = number("length"),
                         .spaces = parse_spaces(section.text("space"))});
    }
    return dumps;
}

SnapshotSource read_source(const IniFile& file, const IniFile::Section& device) {
    SnapshotSource source{file.required(device, "name"), file.required(device, "type")};
    const IniFile::Section registers = file.section("regs");
    for (const IniFile::Entry& entry : registers.entries) {
        if (registers.text(entry.key) != entry.value)
            fail("{}:{}: {} has two values", file.path, entry.line, entry.key);
    }
    const std::optional<Protocol> protocol = parse_protocol(source.type);
    if (!protocol) {
        for (const char* control : {"stmtcsr", "itmtcr", "itm_tcr"}) {
            if (const IniFile::Entry* entry = registers.find(control))
                source.other_id = file.number(*entry) >> 16 & 0x7f;
        }
        return source;
    }
    Source unit{.protocol = *protocol, .registers = usual_registers(*protocol)};
    constexpr size_t without_default = 4;
    const std::vector<std::string> names = register_names(*protocol);
    for (size_t i = 0; i < names.size(); ++i) {
        if (const IniFile::Entry* entry = registers.find(lower_case(names[i]))) {
            set_register(unit, names[i], file.number(*entry));
        } else if (i < without_default) {
            fail("{} needs a line {}=... under [regs]: trace cannot be decoded without it", file.path, names[i]);
        }
    }
    source.unit = unit;
    return source;
}

}  // namespace

std::string snapshot_path(const std::string& directory, std::string name) {
    namespace fs = std::filesystem;
    std::ranges::replace(name, '\\', '/');
    const fs::path as_written = fs::path(directory) / name;
    std::error_code ignored;
    if (fs::exists(as_written, ignored) || name.starts_with('/')) return as_written;
    fs::path path = directory;
    for (const std::string& part : split(name, '/')) {
        fs::path next = path / part;
        for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
            if (lower_case(entry.path().filename().string()) == lower_case(part)) next = entry.path();
        }
        if (!fs::exists(next, ignored)) return as_written;
        path = next;
    }
    return path;
}

SnapshotDevices read_snapshot_devices(const std::string& directory, const IniFile& index) {
    const IniFile::Section list = index.section("device_list");
    if (list.entries.empty()) fail("{} lists no device under [device_list]", index.path);
    if (list.entries.size() > limit::snapshot_parts) {
        fail("{} is refused: it lists more than {} devices", index.path, limit::snapshot_parts);
    }
    SnapshotDevices devices;
    std::set<std::filesystem::path> read_already;
    for (const IniFile::Entry& entry : list.entries) {
        const std::string path = snapshot_path(directory, entry.value);
        std::error_code ignored;
        if (!read_already.insert(std::filesystem::weakly_canonical(path, ignored)).second) continue;
        const IniFile file(path);
        const IniFile::Section device = file.section("device");
        const std::string kind = lower_case(file.required(device, "class"));
        if (kind == "core") {
            devices.cores.push_back({file.required(device, "name"), device.text("type"), read_dumps(directory, file)});
        } else if (kind == "trace_source") {
            devices.sources.push_back(read_source(file, device));
        } else {
            std::ranges::move(read_dumps(directory, file), std::back_inserter(devices.shared_dumps));
        }
    }
    return devices;
}

}  // namespace cstrace::tracefile
