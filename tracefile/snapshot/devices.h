// The cores and trace sources that a snapshot lists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracefile/snapshot/ini_file.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

// Where a file that a snapshot names lies. Those written on Windows have backslashes, and any letter case.
std::string snapshot_path(const std::string& directory, std::string name);

struct SnapshotCore {
    std::string name;
    std::string type;
    std::vector<Dump> dumps;
};

struct SnapshotSource {
    std::string name;
    std::string type;
    std::optional<Source> unit;       // if it traces instructions
    std::optional<uint8_t> other_id;  // if it is an STM or ITM that gives its ID
};

struct SnapshotDevices {
    std::vector<SnapshotCore> cores;
    std::vector<SnapshotSource> sources;
    std::vector<Dump> shared_dumps;  // of devices that are only memory
};

SnapshotDevices read_snapshot_devices(const std::string& directory, const IniFile& index);

}  // namespace cstrace::tracefile
