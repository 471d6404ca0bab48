#include "capture/coresight/dump.h"

#include "cli/commands/commands.h"
#include "cli/messages.h"

namespace cstrace::cli {
namespace {

class DumpCommand final : public Command {
public:
    Description describe() const override {
        return {"dump", "Save the trace that a sysfs session has left in a sink, with the kernel's code",
                "cstrace dump -o bring-up"};
    }

    void declare(Options& options) override {
        options.add("-o,--output", "FOLDER", request_.output, "The folder to write; an old one gains .old");
        options.add("--sink", "NAME", request_.sink, "Only this sink, such as etf0, not all that are enabled");
    }

    int run() override {
        request_.command_line = command_line();
        const capture::DumpResult result = capture::dump_sinks(request_);
        for (const std::string& note : result.notes) report_note(note);
        report_note(result.summary);
        return status::done;
    }

private:
    capture::DumpRequest request_;
};

}  // namespace

std::unique_ptr<Command> make_dump_command() { return std::make_unique<DumpCommand>(); }

}  // namespace cstrace::cli
