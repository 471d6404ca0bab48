#include "decode/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "decode/count/test_totals.h"
#include "decode/count/totals.h"

namespace cstrace::decode {
namespace {

template <typename Entry>
void add_entries(std::vector<Entry>& total, const std::vector<Entry>& more) {
    total.insert(total.end(), more.begin(), more.end());
    total_up(total);
}

bool same_build(const BinaryProfile& one, const BinaryProfile& other) {
    if (!one.build_id.empty() || !other.build_id.empty()) return one.build_id == other.build_id;
    return one.path == other.path && one.code_hash == other.code_hash;
}

// One build can lie at different paths on different machines. It takes the least, so that the order does not matter.
void rename_to_match(Profile& profile, const Profile& other) {
    std::map<std::string, std::string> renamed;
    for (BinaryProfile& binary : profile.binaries) {
        for (const BinaryProfile& twin : other.binaries) {
            if (!same_build(binary, twin) || twin.path >= binary.path) continue;
            renamed[binary.path] = twin.path;
            binary.path = twin.path;
        }
    }
    if (renamed.empty()) return;
    for (BinaryProfile& binary : profile.binaries) {
        for (EdgeCount& edge : binary.edges) {
            if (const auto found = renamed.find(edge.to_binary); found != renamed.end()) edge.to_binary = found->second;
        }
        total_up(binary.edges);
    }
}

void add_binary(BinaryProfile& total, const BinaryProfile& more) {
    total.instructions += more.instructions;
    add_entries(total.functions, more.functions);
    add_entries(total.ranges, more.ranges);
    add_entries(total.branches, more.branches);
    add_entries(total.conditions, more.conditions);
    add_entries(total.edges, more.edges);
    add_entries(total.tests, more.tests);
    if (!total.image) total.image = more.image;
}

}  // namespace

void merge(Profile& total, const Profile& more) {
    Profile added = more;
    rename_to_match(added, total);
    rename_to_match(total, added);
    if (added.instructions != 0) {
        total.conditions_measured = added.conditions_measured && (total.conditions_measured || total.instructions == 0);
    }
    total.instructions += added.instructions;
    total.emulated |= added.emulated;
    total.filtered |= added.filtered;
    for (const auto& [gap, count] : added.gaps) total.gaps[gap] += count;
    add_entries(total.sources, added.sources);
    add_entries(total.threads, added.threads);
    for (BinaryProfile& binary : added.binaries) {
        const auto twin =
            std::ranges::find_if(total.binaries, [&](const auto& each) { return same_build(each, binary); });
        if (twin != total.binaries.end()) {
            add_binary(*twin, binary);
        } else {
            total.binaries.push_back(std::move(binary));
        }
    }
    std::ranges::sort(total.binaries, {},
                      [](const BinaryProfile& each) { return std::tie(each.path, each.build_id, each.code_hash); });
}

}  // namespace cstrace::decode
