#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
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
        TraceInput a(paths_[0], trace_options_, decode::Engine::block);
        TraceInput b(paths_[1], trace_options_, decode::Engine::block);
        const std::array profiles{a.count(), b.count()};
        check_binaries(profiles);
        const std::array runs{
            analysis::TracedRun{a.trace(), [&](decode::PathListener& listener) { a.walk(listener); }},
            analysis::TracedRun{b.trace(), [&](decode::PathListener& listener) { b.walk(listener); }}};
        const analysis::BinaryFilter selects = [this](const std::string& path) { return trace_options_.selects(path); };
        const std::vector<analysis::ThreadPair> pairs = analysis::compare_paths(runs, selects);

        tracefile::GapCounts gaps;
        for (size_t run = 0; run < 2; ++run) {
            out.print("{}: {}, {}{}\n", run == 0 ? "A" : "B", printable(paths_[run]),
                      counted(profiles[run].instructions, "instruction"),
                      profiles[run].emulated ? ", recorded under emulation" : "");
            for (const auto& [gap, count] : profiles[run].gaps) {
                if (gap.cause != decode::GapCause::missing_code || selects(gap.detail)) gaps[gap] += count;
            }
        }
        const bool same = std::ranges::all_of(pairs, &analysis::ThreadPair::same);
        if (same) {
            out.print("\nThe runs took the same path{}, in {}.\n", gaps.empty() ? "" : " outside their gaps",
                      counted(pairs.size(), "thread"));
        } else {
            report::write_partings(runs, pairs, trace_options_.symfs, out);
            report::write_count_differences(profiles, selects, top_.value_or(10), out);
        }
        out.commit();
        return std::max(report_gaps(gaps, trace_options_), same ? status::done : status::check_failed);
    }

private:
    void check_binaries(const std::array<decode::Profile, 2>& profiles) const {
        decode::Profile both;
        for (const decode::Profile& profile : profiles) {
            both.binaries.insert(both.binaries.end(), profile.binaries.begin(), profile.binaries.end());
            both.gaps.insert(profile.gaps.begin(), profile.gaps.end());
        }
        keep_selected_binaries(both, trace_options_);
        for (const decode::BinaryProfile& in_a : profiles[0].binaries) {
            const auto is_same_build = [&](const decode::BinaryProfile& in_b) {
                return in_b.build_id == in_a.build_id && in_b.code_hash == in_a.code_hash;
            };
            const auto has_its_name = [&](const auto& in_b) { return file_name(in_b.path) == file_name(in_a.path); };
            if (!trace_options_.selects(in_a.path) || std::ranges::any_of(profiles[1].binaries, is_same_build))
                continue;
            if (std::ranges::any_of(profiles[1].binaries, has_its_name)) {
                fail(
                    "the traces are of different builds of {}, whose addresses cannot be compared; record both runs "
                    "from one build, or choose another binary with --binary",
                    in_a.path);
            }
            report_warning(fmt::format("{} ran only in {}; are these runs of one program?", in_a.path, paths_[0]));
        }
    }

    std::vector<std::string> paths_;
    std::optional<uint64_t> top_;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace cstrace::cli
