// What /proc says about processes. A process can end at any moment, so one that is gone gives an empty answer.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cstrace::capture {

// In a PID namespace, /proc may still be the host's and know us by another number, so we go by /proc/self.
constexpr pid_t this_process = 0;

std::set<pid_t> list_processes();
std::set<pid_t> list_threads(pid_t pid);

// The process that a thread belongs to. Throws if there is none.
pid_t process_of(pid_t tid);
std::string thread_name(pid_t tid);
// A value in /proc/TID/status: "Threads" gives "4".
std::string status_field(pid_t tid, std::string_view name);

bool is_kernel_thread(pid_t pid);
bool in_pid_namespace(pid_t pid);
bool in_user_namespace(pid_t pid);

// A line of /proc/TID/maps.
struct MemoryRegion {
    uint64_t start = 0;
    uint64_t end = 0;
    bool executable = false;
    uint64_t file_offset = 0;
    std::string path;  // empty for anonymous memory
};
std::vector<MemoryRegion> read_maps(pid_t tid);

// A line of /proc/TID/mounts.
struct Mount {
    std::string point;
    std::string type;
};
std::vector<Mount> read_mounts(pid_t tid);

}  // namespace cstrace::capture
