#include "capture/doctor.h"

#include "analysis/input/trace_input.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/bundle.h"
#include "capture/render.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"

namespace cstrace::cli {
namespace {

class DoctorCommand : public Command {
public:
    Description describe() const override {
        return {"doctor", "Check whether this machine can trace, and say how to fix it if not", "cstrace doctor"};
    }

    void declare(Options& options) override {
        options.add("--sysfs", "DIR", sysfs_, "Read this copy of /sys");
        options.choice("--format", {"text", "json"}, format_, "Default: text");
        options.add("--bundle", "FOLDER", bundle_,
                    "Also gather the topology and a small known trace, for a bug report");
    }

    int run() override {
        const std::vector<capture::Check> checks = capture::examine_machine(sysfs_);
        Output output("-");
        output.write(format_ == "json" ? capture::render_json(checks)
                                       : capture::render_text(checks, output.wants_colour()));
        output.commit();
        const bool bundle_is_right = bundle_.empty() || bundle(checks);
        return capture::none_failed(checks) && bundle_is_right ? status::done : status::check_failed;
    }

private:
    // False unless the known program was traced exactly.
    bool bundle(const std::vector<capture::Check>& checks) const {
        const std::optional<std::string> trace = capture::write_bundle(bundle_, sysfs_, checks);
        if (!trace) {
            report_note(fmt::format("wrote {0}, with no trace; see {0}/record.txt", bundle_));
            return sysfs_ != "/sys";
        }
        decode::Outcome outcome;
        analysis::TraceInput(*trace, {.symfs = {bundle_}}).count_whatever_decodes(outcome);
        report_note(fmt::format("wrote {}; its trace shows {} of the known program's {} instructions, and {}", bundle_,
                                with_commas(outcome.account.instructions),
                                with_commas(capture::known_program_instructions), counted(outcome.gaps.size(), "gap")));
        return outcome.account.instructions == capture::known_program_instructions && outcome.gaps.empty();
    }

    std::string bundle_;
    std::string sysfs_ = "/sys";
    std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace cstrace::cli
