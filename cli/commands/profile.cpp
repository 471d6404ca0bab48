#include "analysis/calls/call_profile.h"
#include "analysis/calls/slowest_calls.h"
#include "analysis/input/load_profile.h"
#include "analysis/input/stored_profile.h"
#include "analysis/profile/optimiser_counts.h"
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/profile_samples.h"
#include "cli/messages.h"
#include "cli/test_options.h"
#include "cli/trace_options.h"
#include "report/calls/call_graph_text.h"
#include "report/calls/call_tree_text.h"
#include "report/calls/slowest_text.h"
#include "report/profile/annotation.h"
#include "report/profile/json.h"
#include "report/profile/optimisers.h"
#include "report/profile/text.h"

namespace cstrace::cli {
namespace {

class ProfileCommand final : public Command {
public:
    Description describe() const override {
        return {"profile", "Count exactly where the instructions went", "cstrace profile --annotate main"};
    }

    void declare(Options& options) override {
        options.add("traces", "TRACE", paths_,
                    "Traces, their folders and stored profiles to add up (default: perf.data)");
        options.choice("--format", {"text", "json", "folded", "autofdo-offsets", "autofdo", "llvm", "bolt"}, format_,
                       "folded is for flame graphs, and the last four for optimisers");
        options.add("--annotate", "FUNCTION", annotate_, "Show a function's source and instructions with their counts");
        options.add("--source-map", "OLD=NEW", source_maps_, "Sources compiled in OLD are now in NEW; repeatable");
        options.flag("--calls", calls_, "Add inclusive counts, callers and callees");
        options.add("--slowest", "FUNCTION", slowest_,
                    "List its slowest calls, and show where the slowest parts from a typical one");
        options.add("--top", "N", top_, "Rows in each table (default: 10; 0 for all)");
        declare_test_options(options, tests_);
        trace_options_.declare(options);
    }

    int run() override {
        if (format_.empty()) format_ = compresses() ? "json" : "text";
        check_options();
        const analysis::InputOptions input = trace_options_.input();
        if (calls_ || format_ == "folded" || !slowest_.empty()) analysis::require_call_stacks(paths_, input);
        Output out(trace_options_.output);
        if (!slowest_.empty()) return profile_slowest(input, out);
        return format_ == "folded" ? profile_stacks(input, out) : profile_counts(input, out);
    }

private:
    size_t top() const {
        constexpr size_t usual_top = 10;
        return top_.value_or(usual_top);
    }

    bool compresses() const { return analysis::is_compressed_profile_name(trace_options_.output); }

    void check_options() const {
        if (compresses() && format_ != "json") fail("a .json.zst file is for --format json; choose another name");
        if (tests_.wanted() && format_ != "json")
            fail("tests are kept only by --format json; `cstrace coverage --per-test` shows them");
        if (!annotate_.empty() && (calls_ || format_ != "text"))
            fail("--annotate does not go with --calls or --format");
        if (!slowest_.empty() && (calls_ || !annotate_.empty() || format_ != "text"))
            fail("--slowest does not go with --annotate, --calls or --format");
        if (calls_ && format_ != "text" && format_ != "json" && format_ != "folded") {
            fail("--calls does not go with --format {}", format_);
        }
    }

    report::SourceSearch sources(const analysis::InputOptions& input) const {
        return {input.symfs, analysis::SourceMap(source_maps_), input.on_warning};
    }

    int profile_slowest(const analysis::InputOptions& input, Output& out) const {
        const analysis::SlowestCalls calls = analysis::find_slowest_calls(paths_, input, slowest_, top());
        report::write_slowest_calls(calls, slowest_, sources(input), out);
        return finish("", calls.gaps, out);
    }

    int profile_stacks(const analysis::InputOptions& input, Output& out) const {
        const auto loaded = analysis::load_calls_or_samples(paths_, input);
        if (const auto* samples = std::get_if<tracefile::Samples>(&loaded)) return profile_instead(*samples, out);
        const auto& calls = std::get<analysis::CallProfile>(loaded);
        report::write_folded(calls.threads, calls.functions, out);
        return finish(analysis::depth_warning(calls.threads), calls.gaps, out);
    }

    int profile_counts(const analysis::InputOptions& input, Output& out) const {
        analysis::CallGraphBuilder calls;
        analysis::TestPartition partition(tests_, paths_);
        const auto on_trace = [&](analysis::TraceInput& trace, decode::Profile& counts) {
            if (calls_) calls.add(trace.trace(), trace.path(), input.binaries.filter());
            partition.divide_trace(trace, counts);
        };
        const auto loaded = analysis::load_profile_or_samples(
            paths_, input, on_trace, std::bind_front(&analysis::TestPartition::divide_stored, &partition));
        if (const auto* samples = std::get_if<tracefile::Samples>(&loaded)) return profile_instead(*samples, out);
        partition.check_found();
        const auto& profile = std::get<decode::Profile>(loaded);
        const analysis::CallGraph graph = calls.finish();
        write_counts(profile, graph, sources(input), out);
        return finish(graph.too_deep_thread.empty() ? "" : analysis::depth_warning(graph.too_deep_thread), profile.gaps,
                      out);
    }

    int profile_instead(const tracefile::Samples& samples, Output& out) const {
        if (calls_) fail("--calls needs trace, and this file holds samples; use --format folded for their stacks");
        if (compresses()) fail("a .json.zst file is for the profile of a trace, and this file holds samples");
        if (tests_.wanted())
            fail("tests can be told apart only in trace, and {} holds samples", samples.recording.path);
        if (analysis::input_paths(paths_).size() > 1) {
            fail("{} holds samples, which are not added to other inputs; profile it alone", samples.recording.path);
        }
        return profile_samples(samples, {format_, annotate_, top()}, trace_options_, out);
    }

    int finish(const std::string& warning, const tracefile::GapCounts& gaps, Output& out) const {
        out.commit();
        if (!warning.empty()) report_warning(warning);
        return report_gaps(gaps, trace_options_);
    }

    void write_counts(const decode::Profile& profile, const analysis::CallGraph& graph,
                      const report::SourceSearch& sources, Output& out) const {
        if (compresses()) {
            report::write_compressed_profile(profile, out, calls_ ? &graph : nullptr);
        } else if (format_ == "json") {
            report::write_profile_json(profile, out, calls_ ? &graph : nullptr);
        } else if (format_ != "text") {
            write_for_optimiser(profile, out);
        } else if (!annotate_.empty()) {
            report::write_profile_summary(profile, out);
            report::write_annotation(analysis::annotate(profile, annotate_), profile.instructions, sources, out);
        } else if (calls_) {
            report::write_profile_summary(profile, out);
            report::write_call_graph(graph, top(), out);
        } else {
            report::write_profile_text(profile, top(), out);
        }
    }

    void write_for_optimiser(const decode::Profile& profile, Output& out) const {
        const decode::BinaryProfile& binary = analysis::binary_to_optimise(profile);
        if (profile.binaries.size() > 1) {
            report_note(fmt::format("this profile is of {}; --binary chooses another", binary.path));
        }
        if (format_ != "bolt" && binary.image && binary.image->debug_info() == nullptr) {
            report_warning(
                fmt::format("{} has no debug information, so the compiler's tools will find no lines for this profile; "
                            "build it with -g, or put its debug file under --symfs",
                            binary.path));
        }
        if (profile.filtered) report_warning("an address filter left code out, which an optimiser will take for cold");
        if (format_ == "autofdo" && report::autofdo_forms_differ(binary)) {
            report_warning(
                "this profile is right only for AutoFDO 0.19, as in Debian 12; 0.20 and later would misplace "
                "every count in this binary, and need --format autofdo-offsets");
        }
        if (format_ == "autofdo-offsets") report::write_autofdo_offsets_profile(binary, out);
        if (format_ == "autofdo") report::write_autofdo_profile(binary, out);
        if (format_ == "llvm") report::write_llvm_profile(binary, out);
        if (format_ == "bolt") report::write_bolt_profile(binary, out);
    }

    std::vector<std::string> paths_;
    std::string format_;
    std::string annotate_;
    std::string slowest_;
    std::vector<std::string> source_maps_;
    bool calls_ = false;
    std::optional<uint64_t> top_;
    analysis::TestOptions tests_;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace cstrace::cli
