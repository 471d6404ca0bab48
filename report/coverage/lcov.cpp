// The tracefile format of geninfo(1). lcov 2 refuses a file whose functions, lines and branches contradict each other,
// as those of optimised code can seem to.
#include <algorithm>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/review_parts.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// A comma would end the field.
std::string lcov_function_name(std::string_view name) {
    std::string safe = printable(name);
    std::ranges::replace(safe, ',', ';');
    return safe;
}

class LcovRecord {
public:
    LcovRecord(const analysis::FileCoverage& file, Output& out) : file_(file), out_(out) {
        for (const analysis::LineCoverage& line : file.lines) {
            if (!line.hits.unmeasured()) lines_.push_back(&line);
        }
    }

    void write() {
        write_functions();
        write_branches();
        for (const analysis::LineCoverage* line : lines_) {
            // Readers add up the records of a file, and the record of each test has taken 1.
            out_.print("DA:{},{}\n", line->number,
                       line->hits.count - std::min<uint64_t>(line->hits.count, line->tests.size()));
        }
        out_.print("LF:{}\nLH:{}\nend_of_record\n", lines_.size(), file_.totals.lines.covered);
    }

private:
    struct Function {
        std::string name;
        uint32_t line = 0;
        uint64_t calls = 0;
        bool is_lambda = false;
    };

    auto first_line_from(uint32_t number) const {
        return std::ranges::lower_bound(lines_, number, {}, &analysis::LineCoverage::number);
    }

    // lcov 2 takes a function to reach up to the next, unless "{lambda(" in its name says that it lies within another.
    Function named(const analysis::FunctionCoverage& function) const {
        const std::string plain = disasm::demangle(function.name);
        const size_t call = plain.find("operator()");
        const bool is_lambda = call != std::string::npos &&
                               (plain.find("{lambda(") < call || plain.find("$_") < call ||
                                (call == 0 && file_.text_of(function.line).find('[') != std::string_view::npos));
        const std::string name = !is_lambda                      ? function.name
                                 : plain.find("{lambda(") < call ? plain
                                                                 : plain + " {lambda()}";
        return {lcov_function_name(name), function.line, function.calls.count, is_lambda};
    }

    // For lcov 2, the functions that start on one line are one. If that did not run, no line up to the next may have.
    std::vector<Function> consistent_functions() const {
        std::vector<Function> all;
        for (const analysis::FunctionCoverage& function : file_.functions) {
            if (!function.calls.unmeasured()) all.push_back(named(function));
        }
        std::vector<Function> kept;
        uint32_t next_start = UINT32_MAX;
        for (auto last = all.rbegin(), end = last; last != all.rend(); last = end) {
            end = std::find_if(last, all.rend(), [&](const Function& one) { return one.line != last->line; });
            const bool are_lambdas = std::all_of(last, end, [](const Function& one) { return one.is_lambda; });
            const auto line = first_line_from(last->line);
            const bool has_line = line != first_line_from(next_start);
            const bool any_ran = std::any_of(last, end, [](const Function& one) { return one.calls != 0; });
            const bool any_line_ran =
                std::any_of(line, first_line_from(next_start), [](const auto* one) { return one->hits.covered(); });
            if (has_line && (are_lambdas || any_ran == any_line_ran)) {
                // genhtml 2 needs a record for the function's line, which an always_inline function has not got.
                std::for_each(last, end, [&](Function& one) { one.line = (*line)->number; });
                kept.insert(kept.end(), last, end);
                if (!are_lambdas) next_start = last->line;
            } else {
                out_.print("# Left out, since lcov 2 would take the lines to contradict it: the function on line {}\n",
                           last->line);
            }
        }
        std::ranges::reverse(kept);
        return kept;
    }

    void write_functions() const {
        const std::vector<Function> functions = consistent_functions();
        for (const Function& function : functions) out_.print("FN:{},{}\n", function.line, function.name);
        for (const Function& function : functions) out_.print("FNDA:{},{}\n", function.calls, function.name);
        out_.print("FNF:{}\nFNH:{}\n", functions.size(),
                   functions.size() - std::ranges::count(functions, 0U, &Function::calls));
    }

    void write_branches() const {
        analysis::Ratio written;
        for (const analysis::LineCoverage& line : file_.lines) {
            const analysis::Ratio outcomes = analysis::outcomes_of(line.decisions, analysis::UnmeasuredPolicy::ignored);
            if (outcomes.total == 0) continue;
            if (line.hits.unmeasured() || line.hits.covered() != (outcomes.covered != 0)) {
                out_.print("# Left out, since lcov 2 would take line {} to contradict them: {} of its {} covered\n",
                           line.number, outcomes.covered, counted(outcomes.total, "branch outcome"));
                continue;
            }
            written.add(outcomes);
            for (size_t block = 0; block < line.decisions.size(); ++block) {
                const analysis::Decision& decision = line.decisions[block];
                for (size_t index = 0; index < decision.outcomes.size(); ++index) {
                    const analysis::Hits& hits = decision.outcomes[index].hits;
                    if (hits.unmeasured()) continue;
                    out_.print("BRDA:{},{},{},{}\n", line.number, block, index,
                               decision.reached() ? std::to_string(hits.count) : "-");
                }
            }
        }
        out_.print("BRF:{}\nBRH:{}\n", written.total, written.covered);
    }

    const analysis::FileCoverage& file_;
    Output& out_;
    std::vector<const analysis::LineCoverage*> lines_;  // those that were measured
};

}  // namespace

void write_coverage_lcov(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out) {
    for (const std::string& doubt : coverage_doubts(coverage)) out.print("# {}\n", doubt);
    if (const std::string notice = two_state_notice(coverage, "LCOV"); !notice.empty()) out.print("# {}.\n", notice);
    // Comments do not survive `lcov -a`, and the name of a test does.
    std::vector<std::string> qualities;
    if (coverage.emulated) qualities.emplace_back("emulated");
    if (!coverage.complete()) qualities.emplace_back("incomplete");
    for (const analysis::FileCoverage& file : coverage.files) {
        if (std::ranges::all_of(file.lines, &analysis::Hits::unmeasured, &analysis::LineCoverage::hits)) continue;
        out.print("TN:{}\nSF:{}\n", join(qualities, "_"), printable(layout.relative_paths ? file.name : file.path));
        LcovRecord(file, out).write();
    }
    write_tests_lcov(coverage, layout, join(qualities, "_"), out);
}

}  // namespace cstrace::report
