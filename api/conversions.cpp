#include "api/conversions.h"

#include <algorithm>

#include "analysis/input/gap_summary.h"

namespace cstrace::api {
namespace {

Ratio public_ratio(const analysis::Ratio& ratio) { return {ratio.covered, ratio.unmeasured, ratio.total}; }

FileCoverage public_file(const analysis::FileCoverage& file) {
    FileCoverage result{file.name, public_ratio(file.totals.lines), public_ratio(file.totals.functions),
                        public_ratio(file.totals.branches)};
    result.by_line.reserve(file.lines.size());
    for (const analysis::LineCoverage& line : file.lines) {
        result.by_line.push_back(
            {line.number, line.hits.unmeasured(), line.hits.count, public_ratio(outcomes_of(line.decisions))});
    }
    return result;
}

}  // namespace

std::vector<Gap> public_gaps(const decode::GapCounts& gaps) {
    std::map<decode::GapCause, std::string> remedies;
    std::vector<Gap> result;
    for (const auto& [gap, count] : gaps) {
        std::string& remedy = remedies[gap.cause];
        if (remedy.empty()) remedy = analysis::remedy_for_gaps(gap.cause, gaps);
        result.push_back({std::string(name_of(gap.cause)), gap.detail, gap.explanation, remedy, count});
    }
    return result;
}

Coverage public_coverage(const analysis::Coverage& coverage) {
    Coverage result{public_ratio(coverage.totals.lines), public_ratio(coverage.totals.functions),
                    public_ratio(coverage.totals.branches)};
    std::ranges::transform(coverage.files, std::back_inserter(result.files), public_file);
    result.complete = coverage.complete();
    result.gaps = public_gaps(coverage.gaps);
    result.uncounted = coverage.uncounted;
    std::ranges::copy(coverage.absent_binaries, std::back_inserter(result.uncounted));
    return result;
}

Location location_in(const disasm::Image* image, uint64_t address) {
    Location location;
    if (image == nullptr) return location;
    if (const disasm::Symbol* symbol = image->symbol_at(address)) {
        location.function = disasm::demangle(symbol->name);
        location.offset = address - symbol->address;
    }
    if (const std::optional<disasm::SourceLine> line = image->line_at(address)) {
        location.file = line->file;
        location.line = line->line;
    }
    return location;
}

uint32_t BinaryIndices::look_up(const decode::Binary* binary) {
    const auto [entry, is_new] = indices_.try_emplace(binary, unknown_binary);
    if (is_new && binary != nullptr) {
        const auto found = std::ranges::find_if(profile_.binaries, [binary](const decode::BinaryProfile& each) {
            return each.build_id == binary->build_id && each.code_hash == binary->code_hash &&
                   (!each.build_id.empty() || each.path == binary->path);
        });
        if (found != profile_.binaries.end()) entry->second = found - profile_.binaries.begin();
    }
    last_ = binary;
    return last_index_ = entry->second;
}

}  // namespace cstrace::api
