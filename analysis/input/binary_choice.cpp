#include "analysis/input/binary_choice.h"

#include <algorithm>
#include <filesystem>

#include "analysis/input/gap_summary.h"
#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

bool names_binary(const std::string& typed, const std::string& path) {
    std::error_code ignored;
    return typed == path || typed == file_name(path) ||
           (typed.find('/') != std::string::npos && std::filesystem::weakly_canonical(typed, ignored) == path);
}

}  // namespace

bool BinaryChoice::selects(const std::string& path) const {
    return names.empty() ||
           std::ranges::any_of(names, [&](const std::string& name) { return names_binary(name, path); });
}

BinaryFilter BinaryChoice::filter() const {
    if (names.empty()) return {};
    return [choice = *this](const std::string& path) { return choice.selects(path); };
}

void BinaryChoice::require_each_in(const std::set<std::string>& ran, const tracefile::GapCounts& gaps) const {
    std::vector<std::string> file_names;
    file_names.reserve(ran.size());
    for (const std::string& path : ran) file_names.emplace_back(file_name(path));
    for (const std::string& name : names) {
        if (std::ranges::any_of(ran, [&](const std::string& path) { return names_binary(name, path); })) continue;
        std::error_code ignored;
        const bool exists = std::filesystem::is_regular_file(name, ignored);
        const std::string hint = exists ? "" : suggestion(name, file_names);
        fail("no code of {} was decoded{}{}{}", name, hint.empty() ? "; these ran: " + join(file_names, ", ") : hint,
             exists ? ". `coverage --object FILE` counts a binary that never ran" : "", describe_gaps(gaps));
    }
}

void BinaryChoice::apply_to(decode::Profile& profile) const {
    std::set<std::string> paths;
    for (const decode::BinaryProfile& binary : profile.binaries) paths.insert(binary.path);
    require_each_in(paths, profile.gaps);
    std::erase_if(profile.binaries, [this](const decode::BinaryProfile& binary) { return !selects(binary.path); });
}

}  // namespace cstrace::analysis
