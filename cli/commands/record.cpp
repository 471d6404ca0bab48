#include "base/error.h"
#include "base/text.h"
#include "capture/recording.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/target_options.h"

namespace cstrace::cli {
namespace {

uint64_t parse_buffer_size(const std::string& text) {
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::optional<uint64_t> number = parse_number(text.substr(0, digits));
    const std::string unit = lower_case(text.substr(digits));
    int shift = 0;
    for (const std::string letter : {"", "k", "m", "g"}) {
        const bool matches = unit == letter || unit == letter + "b" || unit == letter + "ib";
        if (matches && number && *number > 0 && *number <= (uint64_t{1} << 40 >> shift)) return *number << shift;
        shift += 10;
    }
    fail("--buffer {} is not a size such as 512K or 16M", text);
}

class RecordCommand : public Command {
public:
    Description describe() const override {
        return {"record", "Trace a command, a process or the whole machine into perf.data",
                "cstrace record --lossless -- ./app input.txt", status::recorder_failed};
    }

    void declare(Options& options) override {
        options.workload(request_.command, true);
        options.add("-o,--output", "FILE", request_.output, "Write here, not to perf.data; an old file gains .old");
        options.group("What to trace");
        target_.declare(options, request_);
        options.flag("--kernel", request_.kernel, "The kernel too, and save its code");
        options.add("--filter", "SYMBOL|FILE", request_.filters,
                    "Only this function, binary or SYMBOL@FILE; repeatable");
        options.group("How");
        options.flag("--lossless", request_.lossless, "Pause the workload to empty the sink, so that nothing is lost");
        options.flag("--snapshot", request_.snapshot, "Keep only the latest trace; save it on SIGUSR2, exit or crash");
        options.add("--sink", "NAME", request_.sink, "Use this sink, such as etr0, not each CPU's best");
        options.add("--buffer", "SIZE", buffer_, "Trace buffer for each CPU, such as 16M");
        options.flag("--timestamps", request_.timestamps, "Add timestamps");
        options.flag("--cycles", request_.cycles, "Add cycle counts");
        options.flag("--dry-run", dry_run_, "Print the CPUs, sinks and event attributes, and record nothing");
        options.add("--sysfs", "DIR", request_.sysfs, "Plan from this copy of /sys");
        options.group("Without trace hardware");
        options.add("-e,--event", "EVENT[:PERIOD],...", request_.events,
                    "Sample these instead; see `cstrace stat --list`");
        options.flag("-g,--call-chains", request_.call_chains, "Keep each sample's callers, by frame pointer");
        options.flag("--emulate", request_.emulate, "Run an AArch64 program under QEMU and trace that");
        options.add("--sysroot", "DIR", request_.sysroot, "Where --emulate finds the program's libraries");
    }

    int run() override {
        request_.pid = target_.pid();
        if (!buffer_.empty()) request_.buffer_size = parse_buffer_size(buffer_);
        request_.command_line = command_line();
        request_.announce = report_note;
        if (dry_run_) {
            fmt::print("{}", capture::describe_plan(request_));
            return status::done;
        }

        const capture::RecordResult result = capture::record(request_);
        for (const std::string& note : result.notes) report_note(note);
        report_note(capture::closing_line(request_, result));
        return result.status;
    }

private:
    capture::RecordRequest request_;
    TargetOptions target_;
    std::string buffer_;
    bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace cstrace::cli
