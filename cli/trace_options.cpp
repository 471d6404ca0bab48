#include "cli/trace_options.h"

#include <sys/stat.h>
#include <unistd.h>
#include <memory>

#include "analysis/input/gap_summary.h"
#include "cli/crash_guard.h"
#include "cli/cut_input.h"
#include "cli/messages.h"
#include "cli/progress_bar.h"

namespace cstrace::cli {

void TraceOptions::declare(Options& options, bool with_output) {
    if (with_output) options.add("-o,--output", "FILE", output, "Write the result here, not to standard output");
    options.group("Reading the trace");
    options.add("--symfs", "DIR", input_.symfs, "Look for binaries here, by path and then by file name");
    options.add("--vmlinux", "FILE", input_.vmlinux, "The traced kernel, as an ELF file");
    options.flag("--debuginfod", input_.debuginfod, "Fetch missing binaries and debug files from DEBUGINFOD_URLS");
    options.add("--binary", "NAME", input_.binaries.names, "Report only this binary, by path or file name; repeatable");
    options.flag("--all-processes", input_.all_processes, "Also report processes that were traced only by the way");
    options.add("--timestamp-rate", "HZ", input_.timestamp_rate,
                "How fast the timestamps count, if the trace does not say");
    options.add("-j,--jobs", "N", input_.jobs, "Decode on this many cores (default: all)");
    options.choice("--engine", {"opencsd", "block"}, engine_, "The decoder to use");
    options.flag("--verify", input_.verify, "Run both engines first, and exit 1 if they differ");
    options.flag("--require-complete", require_complete, "Exit 1 if the trace has gaps");
    tracefile::RawDescription& dump = input_.raw_description;
    options.group("A bare buffer dump");
    options.flag("--raw", input_.raw, "TRACE is a bare dump; by default, framed ETMv4 from a Cortex-A");
    options.add("--image", "FILE@ADDRESS", dump.images,
                "Code: an ELF file and its load bias, or bytes and where they lie; bytes also go with a perf.data");
    options.add("--trace-id", "N", dump.trace_id, "Decode only this trace ID");
    options.add("--protocol", "NAME", dump.protocol, "etmv3, ptm, etmv4 or ete");
    options.add("--core", "NAME", dump.core, "The core, such as Cortex-M7; by default, what --image was built for");
    options.add("--reg", "NAME=VALUE", dump.registers, "A trace unit register, such as TRCIDR2=0x488");
    options.flag("--unframed", dump.unframed, "The bytes of one source, with no formatter frames");
    options.group("Options");
}

analysis::InputOptions TraceOptions::input() const {
    guard_against_opencsd_crashes();
    report_inputs_that_are_cut();
    analysis::InputOptions input = input_;
    if (!engine_.empty()) input.engine = engine_ == "block" ? decode::Engine::block : decode::Engine::opencsd;
    input.on_note = report_note;
    input.on_warning = report_warning;
    input.on_progress = [bar = std::make_shared<ProgressBar>()](uint64_t done, uint64_t total) {
        bar->update(done, total);
    };
    return input;
}

analysis::InputOptions TraceOptions::input_for_streaming() const {
    analysis::InputOptions streaming = input();
    struct stat status {};
    const bool redirected = ::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    if ((output.empty() || output == "-") && !redirected) streaming.on_progress = {};
    return streaming;
}

int report_incomplete(const std::string& causes, const TraceOptions& options) {
    if (causes.empty()) return status::done;
    (options.require_complete ? report_error : report_warning)("this result is not complete" + causes);
    return options.require_complete ? status::check_failed : status::done;
}

int report_gaps(const tracefile::GapCounts& gaps, const TraceOptions& options) {
    return report_incomplete(analysis::describe_gaps(gaps), options);
}

}  // namespace cstrace::cli
