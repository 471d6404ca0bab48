#include <unistd.h>

#include "analysis/input/archive_contents.h"
#include "base/text.h"
#include "capture/perf/side_band.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"

namespace cstrace::cli {
namespace {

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
        analysis::TraceInput input(path_, trace_options_.input());
        const tracefile::Trace& trace = input.trace();
        const analysis::ArchiveContents contents = analysis::choose_archive_contents(input, capture::own_vdso);
        tracefile::write_archive(trace, contents.code, out);
        out.commit();

        report_note(trace.memories.empty() ? fmt::format("packed {} with {} of code and debug information", trace.path,
                                                         counted(contents.code.size(), "file"))
                                           : fmt::format("packed {} with its memory dumps", trace.path));
        if (!contents.why_empty.empty()) report_warning("nothing in it can be decoded: " + contents.why_empty);
        return report_gaps(contents.gaps, trace_options_);
    }

private:
    std::string path_ = analysis::default_trace;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_archive_command() { return std::make_unique<ArchiveCommand>(); }

}  // namespace cstrace::cli
