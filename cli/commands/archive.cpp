#include <algorithm>

#include "analysis/input/archive_contents.h"
#include "base/text.h"
#include "capture/perf/side_band.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"

namespace cstrace::cli {
namespace {

// On the machine that perf recorded, this program's own vdso is the one that ran. Only a build ID can prove that.
void offer_own_vdso(std::span<const decode::Binary* const> binaries, disasm::SearchPaths& paths) {
    const auto wants_it = [](const decode::Binary* b) {
        return b->path == "[vdso]" && !b->image && !b->build_id.empty();
    };
    if (std::ranges::any_of(binaries, wants_it)) paths.embedded.merge(capture::own_vdso());
}

class ArchiveCommand final : public Command {
public:
    Description describe() const override {
        return {"archive", "Pack a trace and the code that it ran into one file, to be read anywhere",
                "cstrace archive perf.data -o run.cstrace"};
    }

    void declare(Options& options) override {
        options.add("trace", "TRACE", path_, "A perf.data or a snapshot (default: perf.data)");
        options.add("-o,--output", "FILE", trace_options_.output, "The archive to write; - for standard output");
        trace_options_.declare(options, false);
    }

    int run() override {
        const std::string& target = trace_options_.output;
        if (target.empty()) fail("name the archive with -o FILE");
        if (target == "-" && ::isatty(STDOUT_FILENO) == 1) fail("an archive cannot be written to a terminal");
        constexpr mode_t owner_only = 0600;  // like the recording inside
        Output out(target, owner_only);
        TraceInput input(path_, trace_options_, decode::Engine::block);
        const tracefile::Trace& trace = input.trace();
        decode::Outcome outcome;
        input.count_whatever_decodes(outcome);
        require_selected_binaries(input.binaries_reached(), trace_options_, outcome.gaps);

        std::vector<const decode::Binary*> binaries;
        if (trace.memories.empty()) binaries = input.decoder().binaries_reached();
        std::erase_if(binaries, [this](const decode::Binary* binary) { return !trace_options_.selects(binary->path); });
        disasm::SearchPaths paths = decode::with_own_code(trace, trace_options_.search_paths());
        offer_own_vdso(binaries, paths);
        const tracefile::ArchivedCode code = analysis::choose_archived_code(trace, binaries, paths);
        tracefile::write_archive(trace, code, out);
        out.commit();

        report_note(trace.memories.empty() ? fmt::format("packed {} with {} of code and debug information", trace.path,
                                                         counted(code.size(), "file"))
                                           : fmt::format("packed {} with its memory dumps", trace.path));
        if (outcome.account.instructions == 0)
            report_warning("nothing in it can be decoded: " + input.decoder().explain_emptiness(outcome));
        std::erase_if(outcome.gaps, [&code](const auto& gap) {
            return gap.first.cause == decode::GapCause::missing_code && gap.first.detail == "[vdso]" &&
                   code.contains("[vdso]");
        });
        return report_gaps(outcome.gaps, trace_options_);
    }

private:
    std::string path_ = default_trace;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_archive_command() { return std::make_unique<ArchiveCommand>(); }

}  // namespace cstrace::cli
