// What the kernel would run for an exec, and what an AArch64 program needs in order to run.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cstrace::capture {

// The path by which this process reaches the file that thread `tid` calls `path`: for "./app", /proc/TID/cwd/./app.
std::string path_as_seen_by(pid_t tid, const std::string& path);

struct Executable {
    enum class Machine : uint8_t { aarch64, aarch32, other };

    std::string path;        // of the ELF file, as the caller of exec would name it
    std::string local_path;  // as this process reaches it
    Machine machine = Machine::other;
    // For a script, what takes the place of argv[0]. With "#!/opt/lua -W" in ./a.lua: /opt/lua, -W and ./a.lua.
    std::vector<std::string> script_words;
};

// Follows #! lines from `path` to an ELF file. Nothing if thread `tid` could not execute that, or we cannot read it.
std::optional<Executable> find_executable(pid_t tid, const std::string& path);

// The dynamic loader that an AArch64 program asks for; empty if it is static. Throws if QEMU could not run the file.
std::string loader_of(const Executable& program);

}  // namespace cstrace::capture
