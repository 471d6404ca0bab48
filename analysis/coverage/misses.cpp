#include "analysis/coverage/misses.h"

#include <algorithm>

namespace cstrace::analysis {

bool has_miss(const BranchCoverage& branch, MissKind kind) {
    return kind == MissKind::lost ? branch.taken.lost || branch.not_taken.lost : !branch.covered();
}

std::vector<LineRun> missed_line_runs(const FileCoverage& file) {
    const auto ran = [](const LineCoverage& line) { return line.count != 0; };
    std::vector<LineRun> runs;
    for (auto end = file.lines.begin();;) {
        const auto first = std::find_if_not(end, file.lines.end(), ran);
        if (first == file.lines.end()) return runs;
        end = std::find_if(first, file.lines.end(), ran);
        runs.push_back({first->number, end[-1].number});
    }
}

}  // namespace cstrace::analysis
