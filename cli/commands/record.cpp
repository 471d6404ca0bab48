#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "capture/recording.h"
#include "cli/commands/commands.h"
#include "cli/diverted_output.h"
#include "cli/messages.h"
#include "cli/reduced_recording.h"
#include "cli/target_options.h"

namespace cstrace::cli {
namespace {

class RecordCommand : public Command {
public:
    Description describe() const override {
        return {"record", "Trace a command, a process or the whole machine into perf.data",
                "cstrace record --lossless -- ./app input.txt", status::recorder_failed};
    }

    void declare(Options& options) override {
        options.workload(flags_.command, true);
        options.add("-o,--output", "FILE", flags_.output,
                    "Write here, not to perf.data; FOLDER/ gets a new file for each run, and - is standard output");
        options.flag("--quiet", quiet_, "Print nothing unless recording fails, as a test's runner should");
        options.group("What to trace");
        declare_target(options, flags_);
        options.flag("--kernel", flags_.kernel, "The kernel too, and save its code");
        options.add("--filter", "SYMBOL|FILE", flags_.filters, "Only this function, binary or SYMBOL@FILE; repeatable");
        options.group("How");
        options.flag("--lossless", flags_.lossless, "Pause the workload to empty the sink, so that nothing is lost");
        options.add("--sink", "NAME", flags_.sink, "Use this sink, such as etr0, not each CPU's best");
        options.add("--buffer", "SIZE", flags_.buffer, "Trace buffer for each CPU, such as 16M");
        options.flag("--timestamps", flags_.timestamps, "Add timestamps");
        options.flag("--cycles", flags_.cycles, "Add cycle counts");
        options.flag("--dry-run", dry_run_, "Print the CPUs, sinks and event attributes, and record nothing");
        options.add("--sysfs", "DIR", flags_.sysfs, "Plan from this copy of /sys");
        options.group("Catching a rare event");
        options.flag("--snapshot", flags_.snapshot, "Keep only the latest trace; save it on SIGUSR2, exit or crash");
        options.add("--trigger", "FUNCTION[@FILE]", flags_.trigger, "Save a snapshot when this function is called");
        options.add("--slower-than", "TIME", flags_.slower_than,
                    "Only when a call of it has taken this long, as in 5ms");
        options.add("--max-snapshots", "N", flags_.max_snapshots, "Stop at this many (default with --trigger: 1)");
        options.group("Recording for hours");
        options.flag("--reduce", flags_.reduce, "Count the trace as it comes, and write only profile.json");
        options.add("--strobe", "ON/PERIOD", flags_.strobe, "Trace a window in each period, as in 1ms/100ms");
        options.add("--rotate", "SECONDS", flags_.rotate, "Start a new file this often, in the folder of -o");
        options.group("Without trace hardware");
        options.add("-e,--event", "EVENT[:PERIOD],...", flags_.events,
                    "Sample these instead; see `cstrace stat --list`");
        options.flag("-g,--call-chains", flags_.call_chains, "Keep each sample's callers, by frame pointer");
        options.flag("--emulate", flags_.emulate, "Trace every AArch64 program that the command runs, under QEMU");
        options.add("--sysroot", "DIR", flags_.sysroot, "Where --emulate finds the programs' libraries");
        options.add("--qemu", "PATH", flags_.qemu, "The qemu-aarch64 for --emulate; also CSTRACE_QEMU");
    }

    int run() override {
        capture::RecordRequest request = dry_run_ ? make_dry_run_request(flags_) : make_record_request(flags_);
        request.command_line = command_line();
        if (!quiet_) request.announce = report_note;
        if (dry_run_) {
            fmt::print("{}", capture::describe_plan(request));
            return status::done;
        }

        request.warn = report_warning;
        std::optional<ReducedRecording> reduced;
        if (flags_.reduce) reduced.emplace(request);
        const capture::RecordResult result =
            request.output == "-" ? record_into_pipe(request) : capture::record(request);
        const std::string closing =
            reduced && result.has_file ? reduced->finish() : capture::closing_line(request, result);
        if (!quiet_) {
            for (const std::string& note : result.notes) report_note(note);
            report_note(closing);
        }
        if (!result.failure.empty()) throw Error(result.failure);
        return result.status;
    }

private:
    static capture::RecordResult record_into_pipe(capture::RecordRequest& request) {
        const StandardOutputDiverted diverted;
        if (auto* stream = std::get_if<capture::Stream>(&request.destination)) {
            stream->fd = diverted.original();
            if (::isatty(stream->fd) == 1)
                fail("a recording cannot be written to a terminal; pipe it, or name a file with -o");
        }
        // A closed pipe is then an error like a full disk. Unlike SIG_IGN, a handler does not outlive the workload's
        // exec.
        std::signal(SIGPIPE, [](int) {});
        return capture::record(request);
    }

    capture::RecordFlags flags_;
    bool dry_run_ = false;
    bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace cstrace::cli
