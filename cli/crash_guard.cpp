#include "cli/crash_guard.h"

#include <unistd.h>

#include <csignal>
#include <string_view>

#include "cli/command.h"
#include "decode/opencsd/crash.h"

namespace cstrace::cli {
namespace {

void on_crash(int signal_number) {
    constexpr std::string_view message =
        "cstrace: error: OpenCSD aborted on this trace, which is probably damaged; `cstrace decode --packets` shows "
        "where. OpenCSD 1.4.1 and later fix known crashes.\n";
    if (decode::is_inside_opencsd()) {
        // An abort comes from the allocator, which may hold its lock, so nothing can go on after one.
        if (signal_number != SIGABRT) decode::abandon_opencsd();
        [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, message.data(), message.size());
        ::_exit(status::bad_input);
    }
    std::signal(signal_number, SIG_DFL);
    std::raise(signal_number);
}

}  // namespace

void guard_against_opencsd_crashes() {
    struct sigaction action {};
    action.sa_handler = on_crash;
    action.sa_flags = SA_NODEFER;
    for (const int signal_number : {SIGSEGV, SIGABRT, SIGFPE, SIGILL}) ::sigaction(signal_number, &action, nullptr);
}

}  // namespace cstrace::cli
