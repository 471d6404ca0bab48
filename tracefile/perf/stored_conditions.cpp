#include "tracefile/perf/stored_conditions.h"

namespace cstrace::tracefile {

ByteWriter store_conditions(std::span<const ProcessConditions> conditions) {
    ByteWriter out;
    for (const ProcessConditions& each : conditions) {
        out.put(int64_t{each.pid});
        for (const std::string* text : {&each.program, &each.path, &each.build_id, &each.code_hash}) {
            out.put(uint64_t{text->size()}).append(as_bytes(*text));
        }
        out.put(uint64_t{each.sites.size()});
        for (const ConditionSite& site : each.sites) out.put(site.file_offset, site.held, site.failed);
    }
    return out;
}

std::vector<ProcessConditions> read_conditions(Bytes bytes, const std::string& what) {
    std::vector<ProcessConditions> conditions;
    for (ByteReader in(bytes, what); in.remaining() > 0;) {
        ProcessConditions& each = conditions.emplace_back();
        each.pid = static_cast<int32_t>(in.read<int64_t>());
        for (std::string* text : {&each.program, &each.path, &each.build_id, &each.code_hash}) {
            *text = as_text(in.take(in.read<uint64_t>()));
        }
        for (auto sites = in.read<uint64_t>(); sites > 0; --sites) {
            each.sites.push_back({in.read<uint64_t>(), in.read<uint64_t>(), in.read<uint64_t>()});
        }
    }
    return conditions;
}

}  // namespace cstrace::tracefile
