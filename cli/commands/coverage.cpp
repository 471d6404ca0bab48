#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "analysis/coverage/baseline.h"
#include "analysis/coverage/gates.h"
#include "analysis/input/reducer.h"
#include "base/error.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "capture/flags.h"
#include "capture/recording.h"
#include "cli/commands/commands.h"
#include "cli/config_file.h"
#include "cli/diverted_output.h"
#include "cli/messages.h"
#include "cli/review_options.h"
#include "cli/trace_options.h"
#include "report/coverage/formats.h"
#include "report/coverage/review_words.h"
#include "report/coverage/words.h"

namespace cstrace::cli {
namespace {

struct CoverageFormat {
    std::string_view name;
    std::array<std::string_view, 2> extensions;
    void (*write)(const analysis::Coverage&, const report::CoverageLayout&, Output&);
    bool needs_lines = false;
};

constexpr std::array<CoverageFormat, 7> coverage_formats{{
    {"text", {".txt"}, report::write_coverage_text},
    {"json", {".json"}, report::write_coverage_json},
    {"lcov", {".info", ".lcov"}, report::write_coverage_lcov, true},
    {"cobertura", {".xml"}, report::write_coverage_cobertura, true},
    {"sonarqube", {}, report::write_coverage_sonarqube, true},
    {"html", {".html", ".htm"}, report::write_coverage_html},
    {"markdown", {".md"}, report::write_coverage_markdown},
}};

const CoverageFormat& coverage_format_named(const std::string& name) {
    std::vector<std::string> names;
    for (const CoverageFormat& format : coverage_formats) {
        if (format.name == name) return format;
        names.emplace_back(format.name);
    }
    fail("there is no format {}{} The formats are {}", name,
         suggestion(name, names).empty() ? "." : suggestion(name, names), join(names, ", "));
}

const CoverageFormat& coverage_format_for(const std::string& path) {
    for (const CoverageFormat& format : coverage_formats) {
        for (const std::string_view extension : format.extensions) {
            if (!extension.empty() && path.ends_with(extension)) return format;
        }
    }
    return coverage_formats.front();
}

struct CoverageReport {
    const CoverageFormat* format = nullptr;
    std::string path;  // "-" for standard output
    std::unique_ptr<Output> out;
};

std::filesystem::path place_of(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

class CoverageCommand : public Command {
public:
    Description describe() const override {
        return {"coverage", "Report the lines and branches that ran, and gate on them",
                "cstrace coverage --format text --format lcov=coverage.info --fail-under-branch 80 -- ./tests"};
    }

    void declare(Options& options) override {
        options.workload(recording_.command, false);
        options.add("traces", "TRACE", inputs_,
                    "Traces, their folders and stored profiles to add up; by default perf.data");
        options.add("--format", "NAME[=FILE]", formats_,
                    "text, json, lcov, cobertura, sonarqube, html or markdown; repeatable");
        options.add("-o,--output", "FILE", output_, "Write here; without --format, its extension gives the format");
        options.flag("--summary", layout_.summary_only, "In text and Markdown, give only the table");
        options.group("Gates");
        options.add("--fail-under-line", "PCT", gates_.line, "Fail if fewer of the lines ran");
        options.add("--fail-under-branch", "PCT", gates_.branch, "Fail if fewer of the branch outcomes happened");
        options.add("--fail-under-function", "PCT", gates_.function, "Fail if fewer of the functions ran");
        options.flag("--ignore-unmeasured", ignore_unmeasured_,
                     "Leave what is unmeasured out of the totals; by default it is not covered");
        options.add("--baseline", "FILE", baseline_path_,
                    "List the branches that this JSON or LCOV report covered, and this run does not");
        options.flag("--fail-on-regression", fail_on_regression_, "Fail if there are any");
        options.add("--max-uncompared", "PCT", gates_.most_uncompared,
                    "And if more of the baseline cannot be compared (default: 20)");
        options.group("What counts");
        options.add("--include", "PATTERN", measuring_.include, "Only these source files or folders; repeatable");
        options.add("--exclude", "PATTERN", measuring_.exclude, "Not these; repeatable");
        options.add("--exclude-line-marker", "TEXT", measuring_.line_markers,
                    "Not the lines that hold this text; repeatable");
        options.add("--exclude-branch-marker", "TEXT", measuring_.branch_markers,
                    "Not the branches of such lines; repeatable");
        options.add("--root", "DIR", measuring_.root, "Give paths relative to this, not to the current directory");
        options.add("--source-map", "OLD=NEW", measuring_.source_maps,
                    "Sources compiled in OLD are now in NEW; repeatable");
        options.add("--object", "FILE", measuring_.objects,
                    "Count this program or library even if it never ran; repeatable");
        options.flag("--by-object-code", by_object_code_,
                     "Count each copy of a branch by itself, not once for its place in the source");
        options.flag("--keep-cleanup", measuring_.keep_cleanup,
                     "Count the code that only cleans up after exceptions too");
        options.flag("--keep-stack-checks", measuring_.keep_stack_checks, "Count the stack protector's branches too");
        review_.declare(options);
        options.group("Recording the command after --");
        options.flag("--emulate", recording_.emulate, "Trace its AArch64 programs under QEMU, not on trace hardware");
        options.add("--sysroot", "DIR", recording_.sysroot, "Where --emulate finds its libraries");
        options.add("--qemu", "PATH", recording_.qemu, "The qemu-aarch64 for --emulate; also CSTRACE_QEMU");
        options.add("--sink", "NAME", recording_.sink, "Use this sink, not each CPU's best");
        options.add("--keep-trace", "FILE", kept_trace_,
                    "Record into this file; by default, the trace is counted as it comes");
        trace_.declare(options, false);
        add_config_file(
            options.app(),
            {"coverage", {"Gates", "What counts", ReviewOptions::heading}, {"binary", "symfs", "require-complete"}});
    }

    int run() override {
        measuring_.symfs = trace_.input().search_paths().symfs;
        if (ignore_unmeasured_) measuring_.unmeasured_policy = analysis::UnmeasuredPolicy::ignored;
        if (by_object_code_) measuring_.view = analysis::CoverageView::object_code;
        check_options();
        gates_.require_complete = trace_.require_complete;
        if (fail_on_regression_) gates_.regression_baseline = baseline_path_;
        std::optional<analysis::CoverageBaseline> baseline;
        if (!baseline_path_.empty()) baseline.emplace(baseline_path_);
        review_.prepare(measuring_);
        std::vector<CoverageReport> reports = open_reports();
        measuring_.binaries_are_chosen = !trace_.input().binaries.names.empty();
        measuring_.keep_code = std::ranges::any_of(reports, [](const auto& one) { return one.format->name == "html"; });
        layout_.relative_paths = !measuring_.root.empty();

        const decode::Profile profile = count(reports);
        analysis::Coverage coverage = analysis::measure_coverage(profile, measuring_);
        if (baseline) baseline->compare(coverage, measuring_);
        review_.apply(coverage, profile, measuring_);
        write_reports(coverage, reports);
        return judge(coverage);
    }

private:
    void check_options() const {
        analysis::check_gate_options(gates_);
        if (fail_on_regression_ && baseline_path_.empty()) fail("--fail-on-regression needs --baseline FILE");
        if (gates_.most_uncompared && !fail_on_regression_) fail("--max-uncompared needs --fail-on-regression");
        const bool records = recording_.emulate || !recording_.sysroot.empty() || !recording_.qemu.empty() ||
                             !recording_.sink.empty() || !kept_trace_.empty();
        if (records && recording_.command.empty()) {
            fail(
                "--emulate, --sysroot, --qemu, --sink and --keep-trace need a command, as in `cstrace coverage "
                "--emulate "
                "-- "
                "./tests`");
        }
        analysis::check_coverage_options(measuring_);
    }

    // Before anything runs, so that a mistake here does not waste a long test.
    std::vector<CoverageReport> open_reports() const {
        const std::string usual_path = output_.empty() ? "-" : output_;
        std::vector<CoverageReport> reports;
        for (const std::string& typed : formats_) {
            const size_t equals = typed.find('=');
            if (equals + 1 == typed.size()) fail("--format {} lacks its file", typed);
            reports.push_back({&coverage_format_named(typed.substr(0, equals)),
                               equals == std::string::npos ? usual_path : typed.substr(equals + 1)});
        }
        const bool output_is_used = std::ranges::find(reports, usual_path, &CoverageReport::path) != reports.end();
        if (reports.empty() || (!output_.empty() && !output_is_used))
            reports.push_back({&coverage_format_for(usual_path), usual_path});

        std::set<std::filesystem::path> taken{place_of(kept_trace_)};
        for (CoverageReport& report : reports) {
            if (!taken.insert(place_of(report.path)).second) {
                fail("two results cannot both go to {}; give each its own file, as in --format {}=FILE",
                     report.path == "-" ? "standard output" : report.path, report.format->name);
            }
            report.out = std::make_unique<Output>(report.path);
        }
        return reports;
    }

    decode::Profile count(const std::vector<CoverageReport>& reports) {
        // Telling tests apart takes the whole path, in order.
        if (!recording_.command.empty() && kept_trace_.empty() && !review_.tests().wanted()) {
            analysis::Reducer& reducer = reducer_.emplace(trace_.input());
            recording_.reduce = true;
            record_workload(
                reports, capture::Reduction{std::bind_front(&analysis::Reducer::add, &reducer), reducer.code_folder()});
            return reducer.finish(inputs_);
        }
        if (!recording_.command.empty()) {
            if (kept_trace_ == "-") fail("--keep-trace needs a file");
            inputs_.push_back(kept_trace_.empty() ? scratch_.emplace().path() + "/perf.data" : kept_trace_);
            recording_.output = inputs_.back();
            record_workload(reports, std::nullopt);
        }
        return analysis::load_profile_with_tests(inputs_, trace_.input(), review_.tests());
    }

    void record_workload(const std::vector<CoverageReport>& reports,
                         const std::optional<capture::Reduction>& reduction) {
        recording_.lossless = !recording_.emulate;
        capture::RecordRequest request = make_record_request(recording_);
        if (reduction) request.destination = *reduction;
        request.warn = report_warning;
        request.command_line = command_line();
        request.announce = report_note;
        std::unique_ptr<StandardOutputDiverted> diverted;
        for (const CoverageReport& report : reports) {
            if (report.path == "-" && report.format->name != "text")
                diverted = std::make_unique<StandardOutputDiverted>();
        }
        const capture::RecordResult result = capture::record(request);
        for (const std::string& note : result.notes) report_note(note);
        workload_status_ = result.status;
    }

    void write_reports(const analysis::Coverage& coverage, std::vector<CoverageReport>& reports) const {
        for (const std::string& warning : coverage.warnings) report_warning(warning);
        const auto bare = std::ranges::find(coverage.binaries, false, &analysis::CoveredBinary::has_lines);
        for (const CoverageReport& report : reports) {
            if (!report.format->needs_lines || bare == coverage.binaries.end()) continue;
            const std::string why = fmt::format(
                "{} has no debug information, which {} needs; build it with -g, or put its "
                "debug file under --symfs",
                bare->path, report.format->name);
            if (coverage.whole().files.empty()) fail("{}", why);
            report_warning(why);
        }
        if (gates_.line && coverage.whole().files.empty())
            fail("--fail-under-line needs debug information, and {} has none", bare->path);

        bool shown = false;
        for (CoverageReport& report : reports) {
            report.format->write(coverage, layout_, *report.out);
            report.out->commit();
            const std::string notice =
                report.format->needs_lines ? report::two_state_notice(coverage, report.format->name) : "";
            if (!notice.empty()) report_warning(notice);
            shown |= report.path == "-" && report.format->name == "text";
        }
        if (shown) return;
        if (const std::string summary = report::coverage_summary(coverage.totals); !summary.empty())
            report_note(summary);
        for (const std::string& remark : report::change_remarks(coverage)) report_note(remark);
        for (const report::MissingBranches& lost : report::missing_branches(coverage, analysis::MissKind::lost)) {
            report_note(fmt::format("covered in the baseline, and not now: {}: {}", lost.place, lost.what));
        }
    }

    int judge(const analysis::Coverage& coverage) const {
        bool passed = report_gaps(coverage.gaps, trace_) == status::done;
        for (const analysis::GateFinding& finding : analysis::apply_gates(coverage, gates_)) {
            const bool fails = finding.severity == analysis::GateFinding::Severity::failure;
            (fails ? report_error : report_warning)(finding.message);
            passed &= !fails;
        }
        if (workload_status_ != 0) {
            report_error(fmt::format("{} failed with status {}", recording_.command.front(), workload_status_));
            passed = false;
        }
        return passed ? status::done : status::check_failed;
    }

    std::vector<std::string> inputs_;
    std::vector<std::string> formats_;
    std::string output_;
    analysis::CoverageGates gates_;
    std::string baseline_path_;
    bool fail_on_regression_ = false;
    bool ignore_unmeasured_ = false;
    bool by_object_code_ = false;
    std::string kept_trace_;
    int workload_status_ = 0;
    // Either may hold the only copies of binaries.
    std::optional<analysis::Reducer> reducer_;
    std::optional<TemporaryFolder> scratch_;
    analysis::CoverageOptions measuring_;
    report::CoverageLayout layout_;
    capture::RecordFlags recording_;
    ReviewOptions review_;
    TraceOptions trace_;
};

}  // namespace

std::unique_ptr<Command> make_coverage_command() { return std::make_unique<CoverageCommand>(); }

}  // namespace cstrace::cli
