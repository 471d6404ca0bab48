#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.h"
#include "cli/file_guards.h"

namespace {

// Neither of these outlives an exec, so a workload starts as it would without us.
void prepare_process() {
    // Or messages would go into whichever file took the place of a closed stream.
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
    // A limit on file size is then an error like a full disk.
    std::signal(SIGXFSZ, [](int) {});
}

}  // namespace

int main(int argc, char** argv) {
    using namespace cstrace::cli;
    prepare_process();
    guard_files();
    std::vector<std::unique_ptr<Command>> commands;
    commands.push_back(make_topology_command());
    commands.push_back(make_doctor_command());
    commands.push_back(make_record_command());
    commands.push_back(make_dump_command());
    commands.push_back(make_stat_command());
    commands.push_back(make_info_command());
    commands.push_back(make_decode_command());
    commands.push_back(make_gdb_command());
    commands.push_back(make_profile_command());
    commands.push_back(make_coverage_command());
    commands.push_back(make_archive_command());
    commands.push_back(make_diff_command());
    return run_command_line(commands, {argv, argv + argc});
}
