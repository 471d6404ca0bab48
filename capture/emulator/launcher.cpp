#include "capture/emulator/launcher.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

// On an AArch64 host, the shell, make and the compiler are AArch64 programs too. All of /usr would be too much, since
// containers often keep their project in /usr/src.
#ifdef __aarch64__
constexpr const char* usual_native_folders =
    "/bin:/sbin:/lib:/usr/bin:/usr/sbin:/usr/lib:/usr/libexec:/usr/local/bin:/usr/local/sbin:/usr/local/lib:"
    "/usr/local/libexec:/snap:/nix/store";
#else
constexpr const char* usual_native_folders = "";
#endif

// With every link resolved, and a slash at the end.
std::string real_folder(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored) / "";
}

// QEMU is a dynamic program too, and its own loader would obey LD_PRELOAD or LD_DEBUG. QEMU's -E cannot carry a comma.
bool is_for_guest_loader(const std::string& variable) {
    return variable.starts_with("LD_") && !variable.starts_with("LD_LIBRARY_PATH=") &&
           variable.find('=') != std::string::npos && variable.find(',') == std::string::npos;
}

// The argv that Linux would give `program`.
std::vector<std::string> arguments_for(const Executable& program, std::vector<std::string> given) {
    if (given.empty()) given.emplace_back();
    if (!program.script_words.empty()) {
        given.insert(given.erase(given.begin()), program.script_words.begin(), program.script_words.end());
    }
    return given;
}

}  // namespace

Launcher::Launcher(Qemu qemu, int channel_id, const std::string& sysroot)
    : qemu_(std::move(qemu)),
      plugin_option_(qemu_.plugin_option(fmt::format("channel={}", channel_id))),
      usual_sysroots_{"/", "/usr/aarch64-linux-gnu", "/usr/aarch64-linux-gnu/sys-root", "/etc/qemu-binfmt/aarch64"} {
    // Paths are made absolute, since programs may change directory.
    if (!sysroot.empty()) {
        std::error_code ignored;
        if (!std::filesystem::is_directory(sysroot, ignored)) fail("--sysroot {} is not a directory", sysroot);
        given_sysroot_ = std::filesystem::absolute(sysroot);
    }
    if (const char* prefix = std::getenv("QEMU_LD_PREFIX"); prefix != nullptr && *prefix != 0) {
        usual_sysroots_.insert(usual_sysroots_.begin(), std::filesystem::absolute(prefix));
    }
    const char* native = std::getenv("CSTRACE_NATIVE");
    for (const std::string& folder : split(native != nullptr ? native : usual_native_folders, ':')) {
        native_folders_.push_back(real_folder(folder));
    }
}

bool Launcher::is_renamed_qemu(const Executable& program) const {
    constexpr off_t smallest_qemu = 1 << 20;
    struct stat status {};
    if (::stat(program.local_path.c_str(), &status) != 0 || status.st_size < smallest_qemu) return false;
    const auto [known, is_new] = searched_programs_.try_emplace({status.st_dev, status.st_ino, status.st_size});
    if (is_new) known->second = is_qemu_program(program.local_path);
    return known->second;
}

Launcher::Treatment Launcher::treatment_of(const Executable& program) const {
    std::error_code ignored;
    if (is_qemu_name(file_name(program.path)) ||
        std::filesystem::equivalent(program.local_path, qemu_.program, ignored)) {
        return Treatment::substituted;
    }
    if (program.machine == Executable::Machine::aarch64) {
        const std::string real_path = std::filesystem::canonical(program.local_path, ignored);
        const auto holds_it = [&](const std::string& folder) { return real_path.starts_with(folder); };
        if (std::ranges::none_of(native_folders_, holds_it)) return Treatment::emulated;
    }
    return is_renamed_qemu(program) ? Treatment::substituted : Treatment::native;
}

std::string Launcher::sysroot_for(const Executable& program, const std::vector<std::string>& environment) const {
    const std::string loader = loader_of(program);
    if (loader.empty()) return given_sysroot_;
    const auto holds_loader = [&](const std::string& root) {
        std::error_code ignored;
        return std::filesystem::is_regular_file(root + "/" + loader, ignored);
    };
    if (!given_sysroot_.empty()) {
        if (holds_loader(given_sysroot_)) return given_sysroot_;
        fail("--sysroot {} does not hold {}, the dynamic loader that {} needs", given_sysroot_, printable(loader),
             printable(program.path));
    }
    std::vector<std::string> roots = usual_sysroots_;
    for (const std::string& variable : environment) {
        if (!variable.starts_with("QEMU_LD_PREFIX=/")) continue;
        roots.insert(roots.begin(), variable.substr(variable.find('/')));
    }
    if (const auto root = std::ranges::find_if(roots, holds_loader); root != roots.end()) return *root;
    fail(
        "{} needs the dynamic loader {}, which is under none of {}; install libc6-arm64-cross, or give --sysroot, or "
        "link with -static",
        printable(program.path), printable(loader), join(roots, ", "));
}

Invocation Launcher::emulate(const Executable& program, Invocation original) const {
    const std::vector<std::string> arguments = arguments_for(program, std::move(original.arguments));
    Invocation result{{qemu_.program, "-plugin", plugin_option_}};
    std::vector<std::string>& words = result.arguments;
    if (const std::string sysroot = sysroot_for(program, original.environment); !sysroot.empty()) {
        words.insert(words.end(), {"-L", sysroot});
    }
    for (const std::string& variable : original.environment) {
        if (is_for_guest_loader(variable)) {
            words.insert(words.end(), {"-E", variable});
        } else {
            result.environment.push_back(variable);
        }
    }
    words.insert(words.end(), {"-0", arguments.front(), "--", program.path});
    words.insert(words.end(), arguments.begin() + 1, arguments.end());
    return result;
}

Invocation Launcher::substitute(const Executable& qemu, Invocation original) const {
    std::vector<std::string>& words = original.arguments;
    words = arguments_for(qemu, std::move(words));
    const auto names_our_plugin = [](const std::string& word) {
        return word.find("/cstrace/qemu-plugin.so,channel=") != std::string::npos;
    };
    if (std::ranges::any_of(words, names_our_plugin)) {
        fail("another cstrace records it, as the suite's runner; report on that one's folder, or remove the runner");
    }
    std::vector<std::string> ours{qemu_.program, "-plugin", plugin_option_};
    if (!given_sysroot_.empty()) ours.insert(ours.end(), {"-L", given_sysroot_});  // a later -L overrides this
    words.insert(words.erase(words.begin()), ours.begin(), ours.end());
    return original;
}

bool Launcher::needs_no_change(const Invocation& invocation) const {
    return std::ranges::any_of(invocation.arguments, [&](const std::string& word) {
        return word == plugin_option_ || word.ends_with("/cstrace/qemu-plugin.so,probe=on");
    });
}

}  // namespace cstrace::capture
