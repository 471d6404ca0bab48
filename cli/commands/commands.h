#pragma once

#include <memory>

#include "cli/command.h"

namespace cstrace::cli {

std::unique_ptr<Command> make_topology_command();
std::unique_ptr<Command> make_doctor_command();
std::unique_ptr<Command> make_record_command();
std::unique_ptr<Command> make_dump_command();
std::unique_ptr<Command> make_stat_command();
std::unique_ptr<Command> make_info_command();
std::unique_ptr<Command> make_decode_command();
std::unique_ptr<Command> make_gdb_command();
std::unique_ptr<Command> make_profile_command();
std::unique_ptr<Command> make_coverage_command();
std::unique_ptr<Command> make_diff_command();
std::unique_ptr<Command> make_archive_command();

}  // namespace cstrace::cli
