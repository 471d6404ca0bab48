#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "capture/emulator/plugin/channel.h"
#include "tracefile/trace.h"

namespace cstrace::capture {

// Adds up the threads' tables of conditions, by process, program and file.
class ConditionTotals {
public:
    void add_mapping(uint32_t mapping_id, const tracefile::Mapping& mapping);
    void add(int32_t pid, const std::string& program, std::span<const qemu::ConditionTable::Entry> entries);
    std::vector<tracefile::ProcessConditions> take();

private:
    using File = std::pair<std::string, CodeId>;  // with its path
    struct Sites {
        std::vector<tracefile::ConditionSite> list;
        size_t size_when_totalled = 0;
    };

    static void total_up(Sites& sites);

    std::set<File> files_;
    std::unordered_map<uint32_t, const File*> file_of_mapping_;
    std::map<std::tuple<int32_t, std::string, File>, Sites> sites_;
};

}  // namespace cstrace::capture
