#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/profile_samples.h"
#include "cli/messages.h"
#include "cli/trace_options.h"
#include "report/calls/call_graph.h"
#include "report/calls/call_tree_text.h"
#include "report/profile/annotation.h"
#include "report/profile/json.h"
#include "report/profile/optimiser_profiles.h"
#include "report/profile/text.h"

namespace cstrace::cli {
namespace {

class ProfileCommand final : public Command {
public:
    Description describe() const override {
        return {"profile", "Count exactly where the instructions went", "cstrace profile --annotate main"};
    }

    void declare(Options& options) override {
        options.add("traces", "TRACE", paths_, "Traces and stored profiles to add up (default: perf.data)");
        options.choice("--format", {"text", "json", "folded", "autofdo", "llvm", "bolt"}, format_,
                       "folded is for flame graphs, and the last three for optimisers");
        options.add("--annotate", "FUNCTION", annotate_, "Show a function's source and instructions with their counts");
        options.flag("--calls", calls_, "Add inclusive counts, callers and callees");
        options.add("--top", "N", top_, "Rows in each table (default: 10; 0 for all)");
        trace_options_.declare(options);
    }

    int run() override {
        check_options();
        Output out(trace_options_.output);
        try {
            return profile_traces(out);
        } catch (const tracefile::HoldsSamples& file) {
            if (calls_) fail("--calls needs trace, and this file holds samples; use --format folded for their stacks");
            return profile_samples(*file.samples, {format_, annotate_, top_.value_or(usual_top), paths_.size()},
                                   trace_options_, out);
        }
    }

private:
    static constexpr size_t usual_top = 10;

    int profile_traces(Output& out) {
        const tracefile::GapCounts gaps = format_ == "folded" ? write_stacks(out) : write_counts(out);
        out.commit();
        if (const std::string limit = analysis::depth_warning(threads_); !limit.empty()) report_warning(limit);
        return report_gaps(gaps, trace_options_);
    }

    void check_options() const {
        if (!annotate_.empty() && (calls_ || format_ != "text"))
            fail("--annotate does not go with --calls or --format");
        if (calls_ && format_ != "text" && format_ != "json" && format_ != "folded") {
            fail("--calls does not go with --format {}", format_);
        }
        for (const std::string& path : paths_) {
            if ((calls_ || format_ == "folded") && !trace_options_.raw && report::is_profile_json(path)) {
                fail("{} is a stored profile, which keeps no call stacks; give the trace instead", path);
            }
        }
    }

    tracefile::GapCounts add_call_trees(TraceInput& input) {
        tracefile::GapCounts gaps;
        const analysis::Walk walk = [&](decode::PathListener& listener) { gaps = input.walk(listener).gaps; };
        analysis::Selection selection;
        if (!trace_options_.binaries.empty()) {
            selection.binary = [this](const std::string& path) { return trace_options_.selects(path); };
        }
        for (analysis::ThreadCalls& thread : analysis::build_call_trees(input.trace(), walk, selection, functions_)) {
            threads_.push_back(std::move(thread));
        }
        return gaps;
    }

    tracefile::GapCounts write_stacks(Output& out) {
        tracefile::GapCounts gaps;
        std::set<std::string> binaries;
        for (const std::string& path : or_default_trace(paths_)) {
            TraceInput input(path, trace_options_, decode::Engine::block);
            for (const auto& [gap, count] : add_call_trees(input)) gaps[gap] += count;
            binaries.merge(input.binaries_reached());
        }
        require_selected_binaries(binaries, trace_options_, gaps);
        report::write_folded(threads_, functions_, out);
        return gaps;
    }

    tracefile::GapCounts write_counts(Output& out) {
        const decode::Profile profile = load_profile(paths_, trace_options_, [this](TraceInput& input) {
            if (calls_) add_call_trees(input);
        });
        const report::CallGraph graph(threads_, functions_);
        const size_t top = top_.value_or(usual_top);
        if (format_ == "json") {
            report::write_profile_json(profile, out, calls_ ? &graph : nullptr);
        } else if (format_ != "text") {
            write_for_optimiser(profile, out);
        } else if (!annotate_.empty()) {
            report::write_profile_summary(profile, out);
            report::write_annotation(profile, annotate_, trace_options_.symfs, out);
        } else if (calls_) {
            report::write_profile_summary(profile, out);
            report::write_call_graph(graph, top, out);
        } else {
            report::write_profile_text(profile, top, out);
        }
        return profile.gaps;
    }

    void write_for_optimiser(const decode::Profile& profile, Output& out) const {
        const decode::BinaryProfile& binary = report::binary_to_optimise(profile);
        if (profile.binaries.size() > 1) {
            report_note(fmt::format("this profile is of {}; --binary chooses another", binary.path));
        }
        if (profile.filtered) report_warning("an address filter left code out, which an optimiser will take for cold");
        if (format_ == "autofdo") report::write_autofdo_profile(binary, out);
        if (format_ == "llvm") report::write_llvm_profile(binary, out);
        if (format_ == "bolt") report::write_bolt_profile(binary, out);
    }

    std::vector<std::string> paths_;
    std::string format_ = "text";
    std::string annotate_;
    bool calls_ = false;
    std::optional<uint64_t> top_;
    TraceOptions trace_options_;
    analysis::FunctionTable functions_;
    std::vector<analysis::ThreadCalls> threads_;
};

}  // namespace

std::unique_ptr<Command> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace cstrace::cli
