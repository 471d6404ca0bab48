#include "base/output.h"
#include "capture/pmu/counting.h"
#include "capture/render.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/target_options.h"

namespace cstrace::cli {
namespace {

class StatCommand final : public Command {
public:
    Description describe() const override {
        return {"stat", "Count events, such as cycles and cache misses", "cstrace stat -e cycles,instructions -- ./app",
                status::recorder_failed};
    }

    void declare(Options& options) override {
        options.workload(flags_.command, true);
        options.add("-e,--event", "EVENT,...", events_, "Names from --list, or raw numbers such as r17");
        options.flag("--list", list_, "Show the events that this machine offers");
        options.choice("--format", {"text", "json"}, format_, "Default: text");
        options.add("-o,--output", "FILE", output_, "Write the result here, not to standard output");
        options.group("What to count");
        declare_target(options, flags_);
        options.flag("--kernel", flags_.kernel, "The kernel too");
    }

    int run() override {
        Output out(output_);
        const auto print = [&](const auto& what) {
            out.write(format_ == "json" ? capture::render_json(what) : capture::render_text(what));
            out.commit();
        };
        if (list_) {
            print(capture::available_events());
            return status::done;
        }
        capture::CountRequest request = make_count_request(flags_, events_);
        request.announce = report_note;
        const capture::CountResult result = capture::count_events(request);
        print(result);
        for (const std::string& note : result.notes) report_note(note);
        return result.status;
    }

private:
    capture::TargetFlags flags_;
    std::vector<std::string> events_;
    std::string format_ = "text";
    std::string output_;
    bool list_ = false;
};

}  // namespace

std::unique_ptr<Command> make_stat_command() { return std::make_unique<StatCommand>(); }

}  // namespace cstrace::cli
