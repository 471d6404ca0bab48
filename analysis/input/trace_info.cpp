#include "analysis/input/trace_info.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace cstrace::analysis {
namespace {

bool came_with(const tracefile::Trace& trace, const std::string& file) {
    const auto lies_in = [&file](const std::string& folder) { return !folder.empty() && file.starts_with(folder); };
    return lies_in(trace.code_directory) || lies_in(trace.kcore_directory) || file.starts_with('[') ||
           (trace.origin.container == "archive" && !trace.memories.empty());
}

void gather_binaries(const tracefile::Trace& trace, const decode::Decoder& decoder, const decode::Profile& profile,
                     TraceInfo& info) {
    for (const decode::BinaryProfile& binary : profile.binaries) {
        const disasm::Image& image = *binary.image;
        info.found.push_back({binary.path, binary.build_id, came_with(trace, image.file()) ? "" : image.file(),
                              !image.symbols().empty(), image.debug_info() != nullptr, binary.instructions});
    }
    std::map<decode::Gap, std::string> build_ids;
    for (const decode::Binary* binary : decoder.binaries_reached()) {
        if (!binary->image) build_ids[binary->absence] = binary->build_id;
    }
    for (const auto& [gap, count] : info.gaps) {
        const auto known = build_ids.find(gap);
        if (known != build_ids.end()) info.missing.push_back({gap.detail, known->second, gap.explanation, count});
    }
    std::ranges::stable_sort(info.found, std::greater(), &TraceInfo::FoundBinary::instructions);
    std::ranges::stable_sort(info.missing, std::greater(), &TraceInfo::MissingBinary::gaps);
}

}  // namespace

TraceInfo gather_info(TraceInput& input) {
    const tracefile::Trace& trace = input.trace();
    const decode::Decoder& decoder = input.decoder();
    const BinaryChoice& chosen = input.options().binaries;
    decode::Outcome outcome;
    const decode::Profile profile = input.count_whatever_decodes(outcome);
    chosen.require_each_in(input.binaries_reached(), outcome.gaps);

    TraceInfo info{.path = trace.path,
                   .origin = trace.origin,
                   .account = outcome.account,
                   .threads = profile.threads,
                   .gaps = outcome.gaps};
    for (const auto& file : trace.files) info.file_bytes += file->bytes().size();
    info.fragments =
        std::ranges::count_if(trace.fragments, [](const auto& fragment) { return !fragment.data.empty(); });

    std::map<std::tuple<std::string, uint8_t, std::optional<int>>, uint64_t> counts;
    for (const decode::SourceCount& source : profile.sources)
        counts[{source.sink, source.trace_id, source.cpu}] = source.instructions;
    for (const tracefile::Source& source : trace.sources) {
        info.sources.push_back({source, counts[{source.sink, source.trace_id, source.cpu}]});
    }
    std::ranges::stable_sort(info.threads, std::greater(), &decode::ThreadCount::instructions);
    gather_binaries(trace, decoder, profile, info);
    const auto left_out = [&chosen](const auto& binary) { return !chosen.selects(binary.path); };
    std::erase_if(info.found, left_out);
    std::erase_if(info.missing, left_out);
    if (outcome.account.instructions == 0) info.why_empty = decoder.explain_emptiness(outcome);
    return info;
}

}  // namespace cstrace::analysis
