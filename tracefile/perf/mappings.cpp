#include "tracefile/perf/mappings.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "base/mapping_names.h"
#include "base/text.h"
#include "tracefile/perf/format.h"

namespace cstrace::tracefile {
namespace {

// simpleperf leaves the symbol's address out, and maps all of memory when it may not know the kernel's address.
void normalise_kernel_mapping(Mapping& mapping) {
    if (!mapping.path.starts_with(kernel_mapping_name)) return;
    if (mapping.start == 0 && mapping.size == UINT64_MAX) {
        mapping.start = uint64_t{1} << 63;
    } else if (mapping.file_offset == 0 && mapping.path.size() > kernel_mapping_name.size()) {
        mapping.file_offset = mapping.start;
    }
}

}  // namespace

std::optional<Mapping> read_mapping(const PerfRecord& record, ByteReader& in) {
    const unsigned mode = record.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    Mapping mapping{.pid = in.read<int32_t>(),
                    .tid = in.read<int32_t>(),
                    .kernel = mode == PERF_RECORD_MISC_KERNEL,
                    .start = in.read<uint64_t>(),
                    .size = in.read<uint64_t>(),
                    .file_offset = in.read<uint64_t>()};
    bool executable = (record.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
    if (record.type == PERF_RECORD_MMAP2) {
        const Bytes identity = in.take(4 + perf::build_id_size);
        if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
            mapping.build_id = to_hex(identity.subspan(4, std::min<size_t>(identity[0], perf::build_id_size)));
        } else if (const auto inode = load<perf::Mmap2Inode>(identity.data());
                   inode.generation == perf::Mmap2Inode::holds_code_hash) {
            mapping.code_hash = fmt::format("{:016x}", inode.number);
        } else {
            mapping.inode = {inode.device, inode.number, inode.generation};
        }
        const auto [protection, flags] = in.read<std::array<uint32_t, 2>>();
        executable = mapping.kernel || (protection & PROT_EXEC) != 0;
    }
    if (!executable || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return std::nullopt;
    mapping.path = in.text(in.remaining());
    if (mapping.kernel) normalise_kernel_mapping(mapping);
    mapping.size = std::min(mapping.size, UINT64_MAX - mapping.start);
    if (mapping.size == 0) return std::nullopt;
    return mapping;
}

void identify_mappings(std::vector<SideBand>& side_band, const BuildIds& build_ids, const RecorderNote& note) {
    // By path and device, since containers have different files at one path without any being replaced.
    std::map<std::pair<std::string_view, uint64_t>, Inode> last_inodes;
    for (size_t index = side_band.size(); index-- > 0;) {
        auto* mapping = std::get_if<Mapping>(&side_band[index]);
        if (mapping == nullptr || mapping->id().known() || is_anonymous_mapping(mapping->path)) continue;
        const std::string& path = mapping->path;
        const Inode& last = last_inodes.try_emplace({path, mapping->inode.device}, mapping->inode).first->second;
        const auto changed = note.changed_files.find(path);
        const auto build_id =
            build_ids.find(path.starts_with(kernel_mapping_name) ? std::string(kernel_mapping_name) : path);
        if (mapping->inode.differs_from(changed != note.changed_files.end() ? changed->second : last)) {
            mapping->code_hash = CodeId::replaced;
        } else if (build_id != build_ids.end()) {
            mapping->build_id = build_id->second;
        } else if (const auto hash = note.code_hashes.find(path); hash != note.code_hashes.end()) {
            mapping->code_hash = hash->second;
        }
    }
}

}  // namespace cstrace::tracefile
