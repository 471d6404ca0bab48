#include <fmt/format.h>

#include "capture/recording.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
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
                    "Write here, not to perf.data; FOLDER/ gets a new file for each run");
        options.flag("--quiet", quiet_, "Print nothing unless recording fails, as a test's runner should");
        options.group("What to trace");
        declare_target(options, flags_);
        options.flag("--kernel", flags_.kernel, "The kernel too, and save its code");
        options.add("--filter", "SYMBOL|FILE", flags_.filters, "Only this function, binary or SYMBOL@FILE; repeatable");
        options.group("How");
        options.flag("--lossless", flags_.lossless, "Pause the workload to empty the sink, so that nothing is lost");
        options.flag("--snapshot", flags_.snapshot, "Keep only the latest trace; save it on SIGUSR2, exit or crash");
        options.add("--sink", "NAME", flags_.sink, "Use this sink, such as etr0, not each CPU's best");
        options.add("--buffer", "SIZE", flags_.buffer, "Trace buffer for each CPU, such as 16M");
        options.flag("--timestamps", flags_.timestamps, "Add timestamps");
        options.flag("--cycles", flags_.cycles, "Add cycle counts");
        options.flag("--dry-run", dry_run_, "Print the CPUs, sinks and event attributes, and record nothing");
        options.add("--sysfs", "DIR", flags_.sysfs, "Plan from this copy of /sys");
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

        const capture::RecordResult result = capture::record(request);
        if (quiet_) return result.status;
        for (const std::string& note : result.notes) report_note(note);
        report_note(capture::closing_line(request, result));
        return result.status;
    }

private:
    capture::RecordFlags flags_;
    bool dry_run_ = false;
    bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace cstrace::cli
