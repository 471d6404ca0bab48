#include "analysis/coverage/line_finder.h"

#include <algorithm>

namespace cstrace::analysis {

LineFinder::LineFinder(const Coverage& coverage) {
    for (uint32_t file = 0; file < coverage.files.size(); ++file) {
        const std::vector<LineCoverage>& lines = coverage.files[file].lines;
        for (uint32_t line = 0; line < lines.size(); ++line) {
            if (!lines[line].hits.covered()) continue;
            for (const LineProbe& probe : lines[line].probes) entries_.push_back({probe, {file, line}});
        }
    }
    std::ranges::sort(entries_, {}, &Entry::probe);
}

std::vector<LineIndex> LineFinder::lines_run(uint32_t binary, const decode::BinaryProfile& part) const {
    std::vector<LineIndex> lines;
    const auto add = [&](LineProbe::Event event, uint64_t start, uint64_t end) {
        const LineProbe limit{binary, event, end};
        auto entry = std::ranges::lower_bound(entries_, LineProbe{binary, event, start}, {}, &Entry::probe);
        for (; entry != entries_.end() && entry->probe < limit; ++entry) lines.push_back(entry->line);
    };
    for (const decode::RangeCount& range : part.ranges) {
        if (range.count != 0) add(LineProbe::Event::runs, range.start, range.end);
    }
    for (const decode::BranchCount& branch : part.branches) {
        if (branch.not_taken != 0) add(LineProbe::Event::falls_through, branch.address, branch.address + 1);
        if (branch.taken != 0) add(LineProbe::Event::is_taken, branch.address, branch.address + 1);
    }
    std::ranges::sort(lines);
    lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
    return lines;
}

}  // namespace cstrace::analysis
