#include "analysis/input/trace_input.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"
#include "report/calls/call_tree_text.h"
#include "report/calls/perfetto.h"
#include "report/calls/time_text.h"
#include "report/path/event_json.h"
#include "report/path/listing.h"
#include "report/path/packet_listing.h"

namespace cstrace::cli {
namespace {

// In instructions: about a tenth of a second of OpenCSD's time.
constexpr uint64_t long_way_in = 1'000'000;

class DecodeCommand final : public Command {
public:
    Description describe() const override {
        return {"decode", "Show the path that a program took: as a listing, a call tree or a timeline",
                "cstrace decode --disasm --source --last 200"};
    }

    void declare(Options& options) override {
        options.add("trace", "TRACE", path_, "What to decode (default: perf.data)");
        options.flag("--disasm", listing_.disassemble, "Show each instruction, not one line for each run of them");
        options.flag("--source", listing_.source, "Show source lines too");
        options.add("--source-map", "OLD=NEW", source_maps_, "Sources compiled in OLD are now in NEW; repeatable");
        options.flag("--calls", calls_, "Show each thread's call tree");
        options.flag("--packets", packets_, "Show the trace's packets, which needs no binaries");
        options.choice("--format", {"text", "jsonl", "perfetto"}, format_,
                       "Text, one JSON event a line, or a timeline");
        options.group("Narrowing");
        options.add("--function", "NAME", selection_.functions,
                    "Only this function; in a call tree or timeline, with all that it calls");
        options.add("--tid", "TID", selection_.tid, "Only this thread");
        options.add("--cpu", "N", selection_.cpu, "Only this CPU");
        options.add("--instructions", "FIRST..LAST", range_, "Only these instructions of each thread, by number");
        options.add("--last", "N", selection_.last, "Only the last N instructions of each thread");
        options.add("--depth", "N", depth_, "Only N levels of a call tree or timeline");
        options.group("Options");
        trace_options_.declare(options);
    }

    int run() override {
        if (!range_.empty()) selection_.range = analysis::parse_instruction_range(range_);
        const bool reads_it_all = calls_ || format_ == "perfetto" || selection_.last ||
                                  (selection_.range && selection_.range->first > long_way_in);
        const analysis::InputOptions options =
            reads_it_all ? trace_options_.input() : trace_options_.input_for_streaming();
        selection_.binary = options.binaries.filter();
        listing_.sources = {options.symfs, analysis::SourceMap(source_maps_), options.on_warning};
        check_options();
        analysis::TraceInput input(path_, options, reads_it_all ? decode::Engine::block : decode::Engine::reference);
        Output out(trace_options_.output);
        if (packets_) {
            write_packets(input, out);
        } else {
            write_path(input.trace(), input.path_through_chosen_binaries(), out);
        }
        out.commit();
        return report_gaps(input.gaps(), trace_options_);
    }

private:
    void check_options() const {
        const bool timeline = format_ == "perfetto";
        if ((listing_.disassemble || listing_.source) && (calls_ || packets_ || format_ != "text")) {
            fail("--disasm and --source are for the text listing; they do not go with --calls, --packets or --format");
        }
        if (calls_ && (packets_ || format_ == "jsonl")) {
            fail(
                "--calls writes text; for scripts, use `cstrace profile` with --format folded or --calls --format "
                "json");
        }
        analysis::Selection besides_cpu = selection_;
        besides_cpu.cpu.reset();
        if (packets_ && (timeline || !besides_cpu.takes_all() || trace_options_.require_complete)) {
            fail(
                "--packets does not follow the path, so it takes no timeline, no --require-complete, and of the "
                "narrowing options only --cpu");
        }
        if (depth_ && !calls_ && !timeline) fail("--depth needs --calls or --format perfetto");
        if (depth_ == 0U || selection_.last == 0U) fail("--depth and --last need a number from 1 up");
    }

    void write_packets(analysis::TraceInput& input, Output& out) const {
        const report::PacketWalk walk = [&input](const auto& on_packet) { input.decoder().list_packets(on_packet); };
        const auto format = format_ == "jsonl" ? report::PacketFormat::json_lines : report::PacketFormat::text;
        if (report::write_packets(input.trace(), walk, selection_.cpu, format, out) > 0) return;
        if (trace_options_.output.empty()) out.commit();  // the bytes that are no packets may show why
        if (selection_.cpu)
            fail("the trace has no packets from CPU {}; `cstrace info` lists its CPUs", *selection_.cpu);
        fail("{}", input.trace().why_empty.empty()
                       ? "the trace has no packets; `cstrace info` shows where its bytes went"
                       : input.trace().why_empty);
    }

    void write_path(const tracefile::Trace& trace, const analysis::Walk& walk, Output& out) {
        const size_t depth = depth_.value_or(SIZE_MAX);
        if (format_ == "perfetto") {
            report::PerfettoWriter writer(trace, out);
            explain_timeline(analysis::walk_timeline(trace, walk, selection_,
                                                     std::min(depth, report::PerfettoWriter::deepest), writer));
        } else if (format_ == "jsonl") {
            report::write_event_json(trace, analysis::select_from(trace, walk, selection_), out);
        } else if (calls_) {
            analysis::FunctionTable functions;
            report::write_call_trees(analysis::build_timed_trees(trace, walk, selection_, depth, functions), functions,
                                     depth, out);
        } else {
            report::write_listing(trace, analysis::select_from(trace, walk, selection_), listing_, out);
        }
    }

    static void explain_timeline(const analysis::TimelineSummary& timeline) {
        constexpr uint64_t too_many_for_a_browser = 5'000'000;
        if (!timeline.resolution.has_time()) {
            report_note(
                "the trace has too few timestamps, so 1 ns in the timeline is 1 instruction, and each thread starts "
                "at 0; `cstrace record --timestamps` records time");
        } else {
            report_note(report::resolution_text(timeline.resolution));
        }
        if (timeline.resolution.unit == analysis::TimeUnit::ticks) {
            report_note(
                "the trace does not give the rate of its timestamps, so 1 ns in the timeline is 1 tick; "
                "--timestamp-rate HZ gives it");
        }
        if (timeline.slices > too_many_for_a_browser) {
            report_warning(fmt::format("{} may be too many for the Perfetto UI; try --depth, --function or --last",
                                       counted(timeline.slices, "slice")));
        }
    }

    std::string path_ = analysis::default_trace;
    std::string format_ = "text";
    std::string range_;
    std::vector<std::string> source_maps_;
    std::optional<uint64_t> depth_;
    bool calls_ = false;
    bool packets_ = false;
    report::ListingOptions listing_;
    analysis::Selection selection_;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_decode_command() { return std::make_unique<DecodeCommand>(); }

}  // namespace cstrace::cli
