#include "report/info/info.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"

namespace cstrace::cli {
namespace {

class InfoCommand final : public Command {
public:
    Description describe() const override {
        return {"info", "Explain a trace: who made it, what it holds and what is missing", "cstrace info perf.data"};
    }

    void declare(Options& options) override {
        options.add("trace", "TRACE", path_, "The trace to explain (default: perf.data)");
        options.choice("--format", {"text", "json"}, format_, "What to write");
        trace_options_.declare(options);
    }

    int run() override {
        Output out(trace_options_.output);
        analysis::TraceInput input(path_, trace_options_.input());
        const analysis::TraceInfo info = analysis::gather_info(input);
        (format_ == "json" ? report::write_info_json : report::write_info_text)(info, out);
        out.commit();
        if (info.complete() || !trace_options_.require_complete) return status::done;
        report_error(info.path + " is not complete");
        return status::check_failed;
    }

private:
    std::string path_ = analysis::default_trace;
    std::string format_ = "text";
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace cstrace::cli
