#include <unistd.h>

#include <chrono>
#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/trace_options.h"
#include "gdbserver/launcher.h"
#include "gdbserver/server.h"

namespace cstrace::cli {
namespace {

class GdbCommand final : public Command {
public:
    Description describe() const override {
        return {"gdb", "Step backwards and forwards through a trace in GDB",
                "cstrace gdb perf.data -- -ex bt -ex reverse-step"};
    }

    void declare(Options& options) override {
        options.add("trace", "TRACE", path_, "What to debug (default: perf.data)");
        options.workload(gdb_options_, false);
        options.add("--tid", "TID", tid_, "Start in this thread (default: one that crashed, or the last to run)");
        options.add("--gdb", "PROGRAM", gdb_, "The debugger to start (default: gdb-multiarch or gdb)");
        options.flag("--stdio", stdio_,
                     "Start no debugger, and serve GDB's remote protocol on standard input and output");
        trace_options_.declare(options, false);
    }

    int run() override {
        if (stdio_ && (!gdb_.empty() || !gdb_options_.empty())) {
            fail("--stdio starts no debugger, so it takes neither --gdb nor options after --");
        }
        if (path_ == "-") fail("standard input is the debugger's; save the trace to a file first");
        const std::string gdb = stdio_ ? "" : gdbserver::find_gdb(gdb_);
        // Handlers, unlike SIG_IGN, are not passed on to GDB.
        std::signal(SIGPIPE, [](int) {});
        gdbserver::Connection connection(STDIN_FILENO, STDOUT_FILENO);
        analysis::InputOptions options = trace_options_.input();
        if (stdio_) keep_alive_while_reading(connection, options);

        analysis::TraceInput input(path_, options);
        analysis::TraceIndex index(input);
        const gdbserver::ChosenProcess process = gdbserver::choose_process(index, tid_, options.binaries);
        gdbserver::Target target(index, process);
        if (const int status = report_gaps(input.gaps(), trace_options_); status != status::done) return status;
        if (input.trace().origin.emulated) report_note("this trace was recorded under an emulator");
        if (process.other_processes != 0) {
            report_note(fmt::format("this is one of {} processes in the trace; --tid or --binary chooses another",
                                    with_commas(process.other_processes + 1)));
        }

        std::signal(SIGINT, [](int) {});
        if (!stdio_) return gdbserver::run_gdb(target, gdb, gdb_options_);
        gdbserver::serve(target, connection);
        return status::done;
    }

private:
    static void keep_alive_while_reading(const gdbserver::Connection& connection, analysis::InputOptions& options) {
        using Clock = std::chrono::steady_clock;
        options.on_waiting = [&connection, last = Clock::now()]() mutable {
            if (Clock::now() - last < std::chrono::milliseconds(500)) return;
            last = Clock::now();
            connection.keep_alive();
        };
        options.on_progress = [tell = options.on_waiting](uint64_t, uint64_t) { tell(); };
    }

    std::string path_ = analysis::default_trace;
    std::optional<uint64_t> tid_;
    std::string gdb_;
    std::vector<std::string> gdb_options_;
    bool stdio_ = false;
    TraceOptions trace_options_;
};

}  // namespace

std::unique_ptr<Command> make_gdb_command() { return std::make_unique<GdbCommand>(); }

}  // namespace cstrace::cli
