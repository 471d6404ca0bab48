#include "capture/doctor.h"

#include "base/output.h"
#include "capture/render.h"
#include "cli/commands/commands.h"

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
    }

    int run() override {
        const std::vector<capture::Check> checks = capture::examine_machine(sysfs_);
        Output output("-");
        output.write(format_ == "json" ? capture::render_json(checks)
                                       : capture::render_text(checks, output.wants_colour()));
        output.commit();
        return capture::none_failed(checks) ? status::done : status::check_failed;
    }

private:
    std::string sysfs_ = "/sys";
    std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace cstrace::cli
