#include "base/error.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"
#include "report/profile_json.h"
#include "report/profile_text.h"

namespace cstrace::cli {
namespace {

class ProfileCommand final : public Command {
public:
    Description describe() const override {
        return {"profile", "Count exactly where the instructions went", "cstrace profile"};
    }

    void declare(Options& options) override {
        options.add("traces", "TRACE", paths_, "Traces and stored profiles to add up (default: perf.data)");
        options.choice("--format", {"text", "json"}, format_, "What to write");
        options.add("--top", "N", top_, "Rows in each table (default: 10; 0 for all)");
        trace_options_.declare(options);
    }

    int run() override {
        const auto out = open_output(trace_options_.output, paths_);
        const decode::Profile profile = load_profile(paths_, trace_options_);
        if (format_ == "json") {
            report::write_profile_json(profile, *out);
        } else {
            report::write_profile_text(profile, top_.value_or(10), *out);
        }
        out->commit();
        return report_gaps(profile.gaps, trace_options_);
    }

private:
    std::vector<std::string> paths_;
    std::string format_ = "text";
    std::optional<uint64_t> top_;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace cstrace::cli
