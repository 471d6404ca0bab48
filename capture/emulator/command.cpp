#include "capture/emulator/command.h"

#include <elf.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/process/workload.h"

namespace cstrace::capture {
namespace {

bool is_aarch64_elf(Bytes file) {
    if (file.size() < sizeof(Elf64_Ehdr) || !as_text(file).starts_with(ELFMAG)) return false;
    const auto header = load<Elf64_Ehdr>(file.data());
    return header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
           header.e_machine == EM_AARCH64;
}

std::string_view kind_of_program(Bytes file) {
    if (as_text(file).starts_with("#!")) return "a script";
    if (file.size() < sizeof(Elf32_Ehdr) || !as_text(file).starts_with(ELFMAG)) return "not an ELF file";
    switch (load<Elf32_Ehdr>(file.data()).e_machine) {
    case EM_X86_64: return "an x86-64 program";
    case EM_ARM: return "a 32-bit Arm program";
    default: return "built for another processor";
    }
}

// The dynamic loader that the program asks for; empty if it is static.
std::string loader_of(const std::string& program) {
    const MappedFile file(program);
    if (!is_aarch64_elf(file.bytes())) {
        fail("--emulate runs AArch64 Linux programs, and {} is {}; build one with aarch64-linux-gnu-gcc", program,
             kind_of_program(file.bytes()));
    }
    const auto from = [&](uint64_t offset) {
        ByteReader reader(file.bytes(), program);
        reader.skip(offset);
        return reader;
    };
    const auto header = from(0).read<Elf64_Ehdr>();
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN) fail("cannot run {}: it has not been linked", program);
    ByteReader segments = from(header.e_phoff);
    std::string loader;
    for (unsigned i = 0; i < header.e_phnum; ++i) {
        const auto segment = segments.read<Elf64_Phdr>();
        if (segment.p_type == PT_LOAD && segment.p_filesz != 0) from(segment.p_offset).skip(segment.p_filesz);
        if (segment.p_type == PT_INTERP) loader = from(segment.p_offset).text(segment.p_filesz);
    }
    return loader;
}

std::string find_sysroot(const std::string& program, const std::string& given) {
    const std::string loader = loader_of(program);
    std::error_code ignored;
    const auto holds_loader = [&](const std::string& root) {
        return std::filesystem::is_regular_file(root + "/" + loader, ignored);
    };
    if (!given.empty()) {
        if (!std::filesystem::is_directory(given, ignored)) fail("--sysroot {} is not a directory", given);
        if (!loader.empty() && !holds_loader(given)) {
            fail("--sysroot {} does not hold {}, the dynamic loader that {} needs", given, printable(loader), program);
        }
        return std::filesystem::absolute(given);  // the program may change directory
    }
    if (loader.empty()) return "";
    std::vector<std::string> roots{"/", "/usr/aarch64-linux-gnu", "/usr/aarch64-linux-gnu/sys-root",
                                   "/etc/qemu-binfmt/aarch64"};
    const char* prefix = std::getenv("QEMU_LD_PREFIX");
    if (prefix != nullptr && *prefix != 0) roots.insert(roots.begin(), prefix);
    for (const std::string& root : roots) {
        if (holds_loader(root)) return std::filesystem::absolute(root);
    }
    fail(
        "{} needs the dynamic loader {}, which is under none of {}; install libc6-arm64-cross, or give --sysroot, or "
        "link with -static",
        program, printable(loader), join(roots, ", "));
}

std::string find_qemu() {
    try {
        return find_program("qemu-aarch64");
    } catch (const Error&) {
        fail("--emulate needs qemu-aarch64, which is not on PATH; install qemu-user (static builds load no plugins)");
    }
}

std::string find_qemu_plugin() {
    std::error_code ignored;
    const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
    const std::filesystem::path name = "lib/cstrace/qemu-plugin.so";
    for (const std::filesystem::path& plugin : {folder / name, folder.parent_path() / name}) {
        if (std::filesystem::is_regular_file(plugin, ignored)) return plugin;
    }
    fail("--emulate needs {}, which is missing; install cstrace with `cmake --install` (a static build has no plugin)",
         (folder.parent_path() / name).string());
}

// A comma separates QEMU's suboptions unless it is doubled.
std::string double_commas(const std::string& text) {
    std::string doubled;
    for (const char character : text) doubled.append(character == ',' ? 2 : 1, character);
    return doubled;
}

}  // namespace

EmulatorCommand::EmulatorCommand(std::vector<std::string> command, const std::string& given_sysroot)
    : arguments(std::move(command)),
      program(find_program(arguments.at(0))),
      sysroot(find_sysroot(program, given_sysroot)),
      qemu(find_qemu()),
      plugin(find_qemu_plugin()) {}

std::vector<std::string> EmulatorCommand::words(int channel_id) const {
    std::vector<std::string> all{qemu, "-plugin", fmt::format("file={},channel={}", double_commas(plugin), channel_id)};
    if (!sysroot.empty()) all.insert(all.end(), {"-L", sysroot});
    all.insert(all.end(), {"-0", arguments.front(), "--", program});
    all.insert(all.end(), arguments.begin() + 1, arguments.end());
    return all;
}

}  // namespace cstrace::capture
