#include "gdbserver/launcher.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <csignal>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "gdbserver/helper_library.h"
#include "gdbserver/server.h"

namespace cstrace::gdbserver {
namespace {

// A trace holds no arguments or return values. Without scheduler-locking, GDB does not say which thread is to continue.
constexpr std::string_view start_script = R"(set print finish off
set print frame-arguments none
set print entry-values no
set sysroot
set solib-search-path {folder}
set debug-file-directory {folder}:/usr/lib/debug
define hook-monitor
  # GDB tells which thread it is in only when it reads registers.
  maintenance flush register-cache
  set $cstrace_pc = (long) $pc
end
define hookpost-monitor
  maintenance flush register-cache
end
define hook-quit
  set confirm off
end
target remote {socket}
set scheduler-locking on
monitor position
)";

// Optimised code can describe a pointer as SP plus an offset. A GDB without Python shows those as they are.
constexpr std::string_view printer_script = R"(import gdb


class Unavailable:
    def to_string(self):
        return '<unavailable>'


def hide_invented_address(value):
    kind = value.type.strip_typedefs()
    if kind.code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT, gdb.TYPE_CODE_REF) or kind.sizeof != 8:
        return None
    try:
        number = int(value.referenced_value().address if kind.code == gdb.TYPE_CODE_REF else value)
    except (gdb.error, TypeError):
        return None
    return Unavailable() if {first} <= number < {end} else None


gdb.pretty_printers.append(hide_invented_address)
# `finish` takes an unavailable register for 0, and leaves that in `$`.
gdb.execute('define hookpost-finish\npython _ = gdb.add_history(gdb.parse_and_eval("$x0"))\nend')
)";

void save_text(const std::string& path, std::string_view text) {
    Output out(path);
    out.write(text);
    out.commit();
}

Descriptor listen_at(const std::string& path) {
    sockaddr_un address{AF_UNIX};
    if (path.size() >= sizeof address.sun_path) fail("{} is too long for a socket; set TMPDIR to a shorter path", path);
    path.copy(address.sun_path, path.size());
    Descriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener || ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::listen(listener.get(), 1) != 0) {
        fail_errno("cannot make the socket {}", path);
    }
    return listener;
}

pid_t spawn(std::vector<std::string> words) {
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t child = 0;
    errno = ::posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
    if (errno != 0) fail_errno("cannot start {}", words[0]);
    return child;
}

}  // namespace

std::string find_gdb(const std::string& name) {
    utsname host{};
    ::uname(&host);
    std::vector<std::string> names{"gdb-multiarch", "aarch64-linux-gnu-gdb", "gdb"};
    if (std::string_view(host.machine) == "aarch64") std::swap(names.front(), names.back());
    if (!name.empty()) names = {name};
    const char* search_path = std::getenv("PATH");
    for (const std::string& each : names) {
        const bool is_path = each.find('/') != std::string::npos;
        for (const std::string& folder : split(is_path || search_path == nullptr ? "." : search_path, ':')) {
            std::string path = is_path ? each : fmt::format("{}/{}", folder, each);
            if (::access(path.c_str(), X_OK) == 0) return path;
        }
    }
    fail("cannot find {}; install gdb-multiarch, or name a GDB for AArch64 with --gdb", join(names, " or "));
}

int run_gdb(Target& target, const std::string& gdb, const std::vector<std::string>& options) {
    const TemporaryFolder folder;
    const std::string socket = folder.path() + "/socket", script = folder.path() + "/start.gdb";
    const Descriptor listener = listen_at(socket);
    save_text(script, fmt::format(start_script, fmt::arg("folder", target.modules().make_search_folder()),
                                  fmt::arg("socket", socket)));
    const std::string printer = folder.path() + "/printer.py";
    save_text(printer, fmt::format(printer_script, fmt::arg("first", invented::stack_top(0) - invented::stack_size),
                                   fmt::arg("end", invented::stack_top(target.threads().size()))));
    std::vector<std::string> words{gdb, "-q", "-x", printer, "-x", script};
    words.insert(words.end(), options.begin(), options.end());
    const pid_t child = spawn(std::move(words));

    int status = 0;
    for (pollfd waiting{listener.get(), POLLIN}; ::waitpid(child, &status, WNOHANG) == 0;) {
        if (::poll(&waiting, 1, 20) <= 0) continue;
        const Descriptor debugger(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
        Connection connection(debugger.get(), debugger.get());
        serve(target, connection);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace cstrace::gdbserver
