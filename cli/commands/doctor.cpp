#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/checks.h"
#include "capture/pmu/checks.h"
#include "cli/commands/commands.h"

namespace cstrace::cli {
namespace {

using capture::Check;
using capture::Verdict;

std::string_view verdict_name(Verdict verdict) {
    constexpr std::array names{"ok", "warning", "failure"};
    return names.at(static_cast<size_t>(verdict));
}

void print_checks_as_json(Output& output, const std::vector<Check>& checks, bool passed) {
    Json json = {{"format", "cstrace-doctor"}, {"version", 1}, {"ok", passed}, {"checks", Json::array()}};
    for (const Check& check : checks) {
        json["checks"].push_back({{"name", check.name},
                                  {"verdict", verdict_name(check.verdict)},
                                  {"finding", check.finding},
                                  {"fix", check.fix.empty() ? Json() : Json(check.fix)}});
    }
    output.write(json_text(json));
}

void print_checks(Output& output, const std::vector<Check>& checks) {
    constexpr std::array colours{32, 33, 31};
    for (const Check& check : checks) {
        std::string verdict = fmt::format("{:<9}", verdict_name(check.verdict));
        if (output.wants_colour()) {
            verdict = fmt::format("\033[{}m{}\033[0m", colours.at(static_cast<size_t>(check.verdict)), verdict);
        }
        output.print("{}{:<17}{}\n", verdict, check.name, printable(check.finding));
        if (!check.fix.empty()) output.print("{:26}{}\n", "", printable(check.fix));
    }
}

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
        const capture::Host host = capture::read_host(sysfs_);
        std::vector<Check> checks = capture::run_checks(host, capture::other_tracers());
        if (sysfs_ == "/sys") {  // these try the PMU out, which no copy allows
            std::ranges::move(capture::diagnose_pmu(capture::examine_pmu(host)), std::back_inserter(checks));
        }
        const bool passed = std::ranges::count(checks, Verdict::failure, &Check::verdict) == 0;
        Output output("-");
        if (format_ == "json") {
            print_checks_as_json(output, checks, passed);
        } else {
            print_checks(output, checks);
        }
        output.commit();
        return passed ? status::done : status::check_failed;
    }

private:
    std::string sysfs_ = "/sys";
    std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace cstrace::cli
