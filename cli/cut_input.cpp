#include "cli/cut_input.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <climits>
#include <csignal>
#include <string_view>

#include "cli/command.h"

namespace cstrace::cli {
namespace {

// Everything here runs in a signal handler, and so allocates nothing.

using MapsLine = std::array<char, PATH_MAX + 128>;

// The path in a line of /proc/self/maps, if its range holds `address`.
std::string_view path_if_it_holds(std::string_view line, uintptr_t address) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    const char* dash = std::from_chars(line.begin(), line.end(), start, 16).ptr;
    if (dash != line.end()) std::from_chars(dash + 1, line.end(), end, 16);
    const size_t path = line.find('/');
    return address >= start && address < end && path != std::string_view::npos ? line.substr(path) : "";
}

// The kernel knows of every mapping, libelf's too. The result points into `line`.
std::string_view file_mapped_at(uintptr_t address, MapsLine& line) {
    const int maps = ::open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (char letter = 0; ::read(maps, &letter, 1) == 1;) {
        if (letter != '\n' && size < line.size()) line[size++] = letter;
        if (letter != '\n') continue;
        if (const std::string_view path = path_if_it_holds({line.data(), size}, address); !path.empty()) return path;
        size = 0;
    }
    return "an input";
}

void on_bus_error(int signal_number, siginfo_t* info, void* /*context*/) {
    if (info->si_code != BUS_ADRERR) {
        std::signal(signal_number, SIG_DFL);
        std::raise(signal_number);
        return;
    }
    // Several jobs may meet the cut at once, and one speaks for them all.
    static std::atomic_flag is_ending;
    while (is_ending.test_and_set()) ::pause();
    MapsLine line{};
    for (const std::string_view part :
         {std::string_view("cstrace: error: "), file_mapped_at(reinterpret_cast<uintptr_t>(info->si_addr), line),
          std::string_view(" was cut short, or its disk failed, while it was being read; run again on a copy that "
                           "nothing writes to\n")}) {
        [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, part.data(), part.size());
    }
    ::_exit(status::bad_input);
}

}  // namespace

void report_inputs_that_are_cut() {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace cstrace::cli
