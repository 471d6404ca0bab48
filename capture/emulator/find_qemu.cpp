#include "capture/emulator/find_qemu.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/process/workload.h"

namespace cstrace::capture {
namespace {

// In the order of preference. The second is conda-forge's.
constexpr std::array qemu_names{"qemu-aarch64", "qemu-execve-aarch64", "qemu-aarch64-static"};

constexpr std::string_view how_to_get_qemu =
    "--emulate needs QEMU 7.2 to 10.2, built with plugins. Any of these gives one:\n"
    "  Debian 12:     install qemu-user\n"
    "  Debian 13:     run `./dev qemu` in cstrace's sources, which builds one from Debian's source package\n"
    "  conda-forge:   install qemu-execve-aarch64\n"
    "  from source:   configure --target-list=aarch64-linux-user --enable-plugins\n"
    "Name one that is not on PATH with --qemu PATH or CSTRACE_QEMU.";

std::filesystem::path find_qemu_plugin() {
    std::error_code ignored;
    const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
    const std::filesystem::path name = "lib/cstrace/qemu-plugin.so";
    for (const std::filesystem::path& plugin : {folder / name, folder.parent_path() / name}) {
        if (std::filesystem::is_regular_file(plugin, ignored)) return plugin;
    }
    fail("--emulate needs {}, which is missing; install cstrace with `cmake --install` (a static build has no plugin)",
         (folder.parent_path() / name).string());
}

// The start of what QEMU prints when it is asked only to load the plugin.
std::string probe_output(const Qemu& qemu) {
    constexpr int patience_in_milliseconds = 30'000;
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    const Descriptor from_qemu(ends[0]);
    Descriptor to_us(ends[1]);
    Workload probe({qemu.program, "-plugin", qemu.plugin_option("probe=on"), "/dev/null"}, {}, [&] {
        ::unsetenv("QEMU_PLUGIN");  // the user's own plugins should see only real runs
        ::dup2(to_us.get(), STDOUT_FILENO);
        ::dup2(to_us.get(), STDERR_FILENO);
    });
    to_us = {};
    probe.start();
    std::string output(4096, '\0');
    size_t size = 0;
    for (pollfd polled{from_qemu.get(), POLLIN, 0}; ::poll(&polled, 1, patience_in_milliseconds) > 0;) {
        const ssize_t more = ::read(from_qemu.get(), output.data() + size, output.size() - size);
        if (more <= 0) break;
        size += more;
    }
    output.resize(size);
    return output;
}

// Why `qemu` will not do; empty if it will.
std::string problem_with(const Qemu& qemu) {
    const std::string output = probe_output(qemu);
    const auto says = [&](std::string_view words) { return output.find(words) != std::string::npos; };
    if (says("cstrace-plugin-ok")) return "";
    if (says("unknown option 'plugin'")) return qemu.program + " was built without plugins, as static builds are";
    const std::vector<std::string> lines = split(output, '\n');
    const std::string reason = lines.empty() ? "it gave no reason" : printable(lines.front());
    return fmt::format(
        "{} {}: {}", qemu.program,
        says("API version") ? "has a plugin API that this cstrace does not know" : "did not load cstrace's plugin",
        reason);
}

std::vector<std::string> qemu_candidates(const std::string& given, const std::filesystem::path& plugin) {
    const char* variable = std::getenv("CSTRACE_QEMU");
    if (const std::string chosen = given.empty() && variable != nullptr ? variable : given; !chosen.empty()) {
        try {
            return {find_program(chosen)};
        } catch (const Error& error) {
            fail("{}: {}", given.empty() ? "CSTRACE_QEMU" : "--qemu", error.what());
        }
    }
    std::vector<std::string> folders{plugin.parent_path()};
    if (const char* search = std::getenv("PATH")) std::ranges::copy(split(search, ':'), std::back_inserter(folders));
    std::vector<std::string> found;
    for (const char* name : qemu_names) {
        for (const std::string& folder : folders) {
            std::string path = fmt::format("{}/{}", folder, name);
            std::error_code ignored;
            const auto is_same = [&](const std::string& other) {
                return std::filesystem::equivalent(path, other, ignored);
            };
            if (::access(path.c_str(), X_OK) == 0 && std::ranges::none_of(found, is_same)) found.push_back(path);
        }
    }
    return found;
}

}  // namespace

std::string Qemu::plugin_option(const std::string& arguments) const {
    std::string path;  // a comma separates QEMU's suboptions unless it is doubled
    for (const char character : plugin) path.append(character == ',' ? 2 : 1, character);
    return fmt::format("file={},{}", path, arguments);
}

Qemu find_qemu(const std::string& given) {
    const std::filesystem::path plugin = find_qemu_plugin();
    std::vector<std::string> problems;
    for (const std::string& candidate : qemu_candidates(given, plugin)) {
        Qemu qemu{std::filesystem::absolute(candidate), plugin};
        try {
            problems.push_back(problem_with(qemu));
        } catch (const Error& error) {
            problems.emplace_back(error.what());
        }
        if (problems.back().empty()) return qemu;
    }
    fail("{}\n{}", problems.empty() ? "qemu-aarch64 is not on PATH" : join(problems, "\n"), how_to_get_qemu);
}

bool is_qemu_name(std::string_view name) { return std::ranges::count(qemu_names, name) != 0; }

bool is_qemu_program(const std::string& path) {
    // Put together here, or cstrace itself would hold the text.
    const std::string usage = fmt::format("usage: {} [options] program [arguments...]", qemu_names.front());
    const MappedFile file(path);
    return ::memmem(file.bytes().data(), file.bytes().size(), usage.data(), usage.size()) != nullptr;
}

}  // namespace cstrace::capture
