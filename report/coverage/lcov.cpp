// The tracefile format of geninfo(1).
#include <algorithm>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// A comma would end the field.
std::string lcov_function_name(std::string_view name) {
    std::string safe = printable(name);
    std::ranges::replace(safe, ',', ';');
    return safe;
}

void write_lcov_record(const analysis::FileCoverage& file, Output& out) {
    for (const analysis::FunctionCoverage& function : file.functions)
        out.print("FN:{},{}\n", function.line, lcov_function_name(function.name));
    for (const analysis::FunctionCoverage& function : file.functions)
        out.print("FNDA:{},{}\n", function.calls, lcov_function_name(function.name));
    out.print("FNF:{}\nFNH:{}\n", file.totals.functions.total, file.totals.functions.covered);
    for (const analysis::LineCoverage& line : file.lines) {
        for (size_t block = 0; block < line.branches.size(); ++block) {
            const analysis::BranchCoverage& branch = line.branches[block];
            if (branch.reached()) {
                out.print("BRDA:{0},{1},0,{2}\nBRDA:{0},{1},1,{3}\n", line.number, block, branch.not_taken.count,
                          branch.taken.count);
            } else {
                out.print("BRDA:{0},{1},0,-\nBRDA:{0},{1},1,-\n", line.number, block);
            }
        }
    }
    out.print("BRF:{}\nBRH:{}\n", file.totals.branches.total, file.totals.branches.covered);
    for (const analysis::LineCoverage& line : file.lines) out.print("DA:{},{}\n", line.number, line.count);
    out.print("LF:{}\nLH:{}\nend_of_record\n", file.totals.lines.total, file.totals.lines.covered);
}

}  // namespace

void write_coverage_lcov(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out) {
    for (const std::string& doubt : coverage_doubts(coverage)) out.print("# {}\n", doubt);
    // Comments do not survive `lcov -a`, and the name of a test does.
    std::vector<std::string> qualities;
    if (coverage.emulated) qualities.emplace_back("emulated");
    if (!coverage.complete()) qualities.emplace_back("incomplete");
    for (const analysis::FileCoverage& file : coverage.files) {
        out.print("TN:{}\nSF:{}\n", join(qualities, "_"), printable(layout.relative_paths ? file.name : file.path));
        write_lcov_record(file, out);
    }
}

}  // namespace cstrace::report
