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
        TraceInput input(path_, trace_options_, decode::Engine::block);
        decode::Outcome outcome;
        const decode::Profile profile = input.count_whatever_decodes(outcome);
        require_selected_binaries(input.binaries_reached(), trace_options_, outcome.gaps);
        report::TraceInfo info = report::gather_info(input.trace(), input.decoder(), profile, outcome);
        const auto left_out = [this](const auto& binary) { return !trace_options_.selects(binary.path); };
        std::erase_if(info.found, left_out);
        std::erase_if(info.missing, left_out);
        (format_ == "json" ? report::write_info_json : report::write_info_text)(info, out);
        out.commit();
        if (info.complete() || !trace_options_.require_complete) return status::done;
        report_error(info.path + " is not complete");
        return status::check_failed;
    }

private:
    std::string path_ = default_trace;
    std::string format_ = "text";
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace cstrace::cli
