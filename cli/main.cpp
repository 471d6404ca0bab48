#include "cli/commands.h"

int main(int argc, char** argv) {
    using namespace cstrace::cli;
    std::vector<std::unique_ptr<Command>> commands;
    commands.push_back(make_topology_command());
    commands.push_back(make_doctor_command());
    commands.push_back(make_record_command());
    commands.push_back(make_stat_command());
    commands.push_back(make_info_command());
    commands.push_back(make_decode_command());
    commands.push_back(make_profile_command());
    commands.push_back(make_coverage_command());
    commands.push_back(make_archive_command());
    commands.push_back(make_diff_command());
    return run_command_line(commands, {argv, argv + argc});
}
