#include <algorithm>

#include "analysis/diff/run_comparison.h"
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/trace_options.h"
#include "report/path/diff_text.h"

namespace cstrace::cli {
namespace {

class DiffCommand final : public Command {
public:
    Description describe() const override {
        return {"diff", "Find the first branch at which two runs of one build went different ways",
                "cstrace diff passing.data failing.data --binary my_test"};
    }

    void declare(Options& options) override {
        options.add("traces", "A B", paths_, "The two traces");
        options.add("--top", "N", top_, "How many functions to list (default: 10; 0 for all)");
        trace_options_.declare(options);
    }

    int run() override {
        if (paths_.size() != 2) fail("diff takes two traces, as in `cstrace diff perf.data.old perf.data`");
        Output out(trace_options_.output);
        const analysis::InputOptions options = trace_options_.input();
        analysis::TraceInput a(paths_[0], options), b(paths_[1], options);
        const analysis::RunComparison comparison = analysis::compare_runs(a, b);
        report::write_diff(comparison, {{paths_[0], paths_[1]}, options.symfs, top_.value_or(10)}, out);
        out.commit();
        return std::max(report_gaps(comparison.gaps, trace_options_),
                        comparison.same() ? status::done : status::check_failed);
    }

private:
    std::vector<std::string> paths_;
    std::optional<uint64_t> top_;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace cstrace::cli
