#include "capture/emulator/condition_totals.h"

#include <algorithm>
#include <span>

namespace cstrace::capture {

void ConditionTotals::add_mapping(uint32_t mapping_id, const tracefile::Mapping& mapping) {
    file_of_mapping_[mapping_id & qemu::ConditionKey::id_mask] = &*files_.emplace(mapping.path, mapping.id()).first;
}

void ConditionTotals::add(int32_t pid, const std::string& program,
                          std::span<const qemu::ConditionTable::Entry> entries) {
    std::unordered_map<uint32_t, Sites*> by_mapping;
    for (const auto& entry : entries) {
        const uint32_t mapping_id = qemu::ConditionKey::mapping_id(entry.key);
        Sites*& sites = by_mapping[mapping_id];
        if (sites == nullptr) {
            const auto file = file_of_mapping_.find(mapping_id);
            if (file == file_of_mapping_.end()) continue;
            sites = &sites_[{pid, program, *file->second}];
        }
        sites->list.push_back({qemu::ConditionKey::file_offset(entry.key), entry.outcomes[1], entry.outcomes[0]});
        if (sites->list.size() > 2 * sites->size_when_totalled + qemu::ConditionTable::capacity) total_up(*sites);
    }
}

void ConditionTotals::total_up(Sites& sites) {
    std::ranges::sort(sites.list, {}, &tracefile::ConditionSite::file_offset);
    std::vector<tracefile::ConditionSite> totals;
    for (const tracefile::ConditionSite& site : sites.list) {
        if (totals.empty() || totals.back().file_offset != site.file_offset) totals.push_back({site.file_offset});
        totals.back().held += site.held;
        totals.back().failed += site.failed;
    }
    sites.size_when_totalled = totals.size();
    sites.list = std::move(totals);
}

std::vector<tracefile::ProcessConditions> ConditionTotals::take() {
    std::vector<tracefile::ProcessConditions> all;
    all.reserve(sites_.size());
    for (auto& [key, sites] : sites_) {
        const auto& [pid, program, file] = key;
        total_up(sites);
        all.push_back({pid, program, file.first, file.second.build_id, file.second.code_hash, std::move(sites.list)});
    }
    sites_.clear();
    return all;
}

}  // namespace cstrace::capture
