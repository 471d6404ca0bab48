#include "capture/process/procfs.h"

#include <cinttypes>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

std::string proc_path(pid_t tid, std::string_view file) {
    return tid == this_process ? fmt::format("/proc/self/{}", file) : fmt::format("/proc/{}/{}", tid, file);
}

std::vector<std::string> proc_lines(pid_t tid, std::string_view file) {
    return split(read_file(proc_path(tid, file)).value_or(""), '\n');
}

std::set<pid_t> numbered_entries(const std::string& directory) {
    std::set<pid_t> numbers;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
        if (const auto number = parse_number(entry->path().filename().string())) numbers.insert(*number);
    }
    return numbers;
}

// The initial namespace of each kind has a fixed inode number.
bool in_other_namespace(const std::string& link, std::string_view initial) {
    std::error_code error;
    const std::string name = std::filesystem::read_symlink(link, error);
    return !error && name != initial;
}

}  // namespace

std::set<pid_t> list_processes() { return numbered_entries("/proc"); }
std::set<pid_t> list_threads(pid_t pid) { return numbered_entries(proc_path(pid, "task")); }

pid_t process_of(pid_t tid) {
    const std::optional<uint64_t> pid = parse_number(status_field(tid, "Tgid"));
    if (!pid) fail("there is no process {}", tid);
    return static_cast<pid_t>(*pid);
}

std::string thread_name(pid_t tid) { return std::string(trim(read_file(proc_path(tid, "comm")).value_or(""))); }

std::string status_field(pid_t tid, std::string_view name) {
    const std::string label = std::string(name) + ':';
    for (const std::string& line : proc_lines(tid, "status")) {
        if (line.starts_with(label)) return std::string(trim(line.substr(label.size())));
    }
    return "";
}

// They are kthreadd, which is always process 2, and its children.
bool is_kernel_thread(pid_t pid) {
    return !in_pid_namespace(this_process) && (pid == 2 || status_field(pid, "PPid") == "2");
}

bool in_pid_namespace(pid_t pid) { return in_other_namespace(proc_path(pid, "ns/pid"), "pid:[4026531836]"); }
bool in_user_namespace(pid_t pid) { return in_other_namespace(proc_path(pid, "ns/user"), "user:[4026531837]"); }

// Lines are as in "aaaad4d10000-aaaad4d18000 r-xp 00000000 fe:01 1311 /usr/bin/cat".
std::vector<MemoryRegion> read_maps(pid_t tid) {
    std::vector<MemoryRegion> regions;
    for (const std::string& line : proc_lines(tid, "maps")) {
        MemoryRegion region;
        char access[5] = {};
        int path_start = 0;
        const int fields = std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n",
                                       &region.start, &region.end, access, &region.file_offset, &path_start);
        if (fields != 4 || path_start == 0) continue;
        region.executable = access[2] == 'x';
        region.path = line.substr(path_start);
        constexpr std::string_view newline = "\\012";  // the only character that the kernel escapes here
        for (size_t at = 0; (at = region.path.find(newline, at)) != std::string::npos;)
            region.path.replace(at, newline.size(), "\n");
        regions.push_back(std::move(region));
    }
    return regions;
}

// Lines are as in "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid 0 0".
std::vector<Mount> read_mounts(pid_t tid) {
    std::vector<Mount> mounts;
    for (const std::string& line : proc_lines(tid, "mounts")) {
        const std::vector<std::string> fields = split(line, ' ');
        if (fields.size() > 2) mounts.push_back({fields[1], fields[2]});
    }
    return mounts;
}

}  // namespace cstrace::capture
