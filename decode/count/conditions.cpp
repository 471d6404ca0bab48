#include "decode/count/conditions.h"

#include <map>

#include "decode/count/totals.h"

namespace cstrace::decode {
namespace {

// A build ID tells a binary at any path. Without one, it takes the path and the hash of the code.
template <typename File>
std::pair<std::string, std::string> build_key(const File& file) {
    constexpr size_t stored_digits = 40;  // perf.data keeps no more of a build ID
    if (!file.build_id.empty()) return {"", file.build_id.substr(0, stored_digits)};
    return {file.path, file.code_hash};
}

std::optional<uint64_t> address_of_file_offset(const disasm::Image& image, uint64_t offset) {
    for (const disasm::Segment& segment : image.segments()) {
        const uint64_t within = offset - segment.file_offset;
        if (segment.executable && within < segment.bytes.size()) return segment.address + within;
    }
    return std::nullopt;
}

}  // namespace

void add_conditions(Profile& profile, const tracefile::Trace& trace,
                    const std::function<bool(const tracefile::ProcessConditions&)>& keep) {
    if (!trace.conditions || profile.instructions == 0) return;
    profile.conditions_measured = true;
    std::map<std::pair<std::string, std::string>, BinaryProfile*> binaries;
    for (BinaryProfile& binary : profile.binaries) {
        if (binary.image) binaries[build_key(binary)] = &binary;
    }
    for (const tracefile::ProcessConditions& counted : *trace.conditions) {
        const auto found = binaries.find(build_key(counted));
        if (found == binaries.end() || (keep && !keep(counted))) continue;
        BinaryProfile& binary = *found->second;
        for (const tracefile::ConditionSite& site : counted.sites) {
            const std::optional<uint64_t> address = address_of_file_offset(*binary.image, site.file_offset);
            if (address) binary.conditions.push_back({*address, site.held, site.failed});
        }
    }
    for (BinaryProfile& binary : profile.binaries) total_up(binary.conditions);
}

}  // namespace cstrace::decode
