#include "analysis/diff/count_differences.h"

#include <map>

#include "base/text.h"

namespace cstrace::analysis {

std::vector<FunctionInBoth> find_count_differences(const std::array<decode::Profile, 2>& profiles,
                                                   const BinaryFilter& selects) {
    std::map<std::pair<std::string_view, std::optional<uint64_t>>, FunctionInBoth> by_place;
    for (size_t run = 0; run < 2; ++run) {
        for (const decode::BinaryProfile& binary : profiles[run].binaries) {
            if (selects && !selects(binary.path)) continue;
            const std::string_view file = file_name(binary.path);
            const auto add = [&](std::optional<uint64_t> address, const decode::FunctionCount& function) {
                FunctionInBoth& both = by_place[{binary.build_id.empty() ? file : binary.build_id, address}];
                both.binary = file;
                both.name = function.name;
                both.instructions[run] += function.instructions;
                both.calls[run] += function.calls;
            };
            uint64_t unnamed = binary.instructions;
            for (const decode::FunctionCount& function : binary.functions) {
                add(function.address, function);
                unnamed -= std::min(unnamed, function.instructions);
            }
            add(std::nullopt, {.name = "[no symbol]", .instructions = unnamed});
        }
    }
    std::vector<FunctionInBoth> differing;
    for (auto& [place, both] : by_place) {
        if (both.difference() != 0) differing.push_back(std::move(both));
    }
    return differing;
}

}  // namespace cstrace::analysis
