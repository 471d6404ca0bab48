#include "capture/jit/runtime_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <tuple>

#include "base/files.h"
#include "tracefile/generated/perf_map.h"

namespace cstrace::capture {
namespace {

// Nothing if the file is a link, since /tmp is everybody's; nor if it is older than the recording while its process is
// gone, since an earlier process with that ID may have left it.
std::optional<std::string> read_runtime_file(int32_t pid, const std::string& path, const timespec& start) {
    const std::string in_own_root = fmt::format("/proc/{}/root{}", pid, path);
    struct stat status {};
    const bool is_alive = ::lstat(in_own_root.c_str(), &status) == 0;
    if ((!is_alive && ::lstat(path.c_str(), &status) != 0) || !S_ISREG(status.st_mode)) return std::nullopt;
    const bool is_old = std::tie(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) < std::tie(start.tv_sec, start.tv_nsec);
    return is_old && !is_alive ? std::nullopt : read_file(is_alive ? in_own_root : path);
}

}  // namespace

void save_runtime_files(tracefile::PerfWriter& writer) {
    for (const auto& [pid, jitdump] : writer.jit_processes()) {
        if (const auto file = jitdump.empty() ? std::nullopt : read_runtime_file(pid, jitdump, writer.start_time())) {
            writer.write_jitdump(pid, as_bytes(*file));
        }
        if (const auto file = read_runtime_file(pid, tracefile::perf_map_path(pid), writer.start_time())) {
            writer.write_perf_map(pid, as_bytes(*file));
        }
    }
}

}  // namespace cstrace::capture
