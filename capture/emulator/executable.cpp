#include "capture/emulator/executable.h"

#include <elf.h>
#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

// Linux's limits: BINPRM_BUF_SIZE, and the depth of exec_binprm().
constexpr size_t exec_header_size = 256;
constexpr int most_interpreters = 5;

// Empty unless the file is a regular one that can be executed and read.
std::string exec_header_of(const std::string& path) {
    if (::access(path.c_str(), X_OK) != 0) return "";
    std::string header(exec_header_size, '\0');
    try {
        const ssize_t size = ::read(open_regular_file(path).get(), header.data(), header.size());
        header.resize(std::max<ssize_t>(size, 0));
        return header;
    } catch (const Error&) {
        return "";
    }
}

// The interpreter, and the rest of the line as one argument if there is any. Only spaces and tabs separate them.
std::vector<std::string> interpreter_words(std::string_view header) {
    constexpr std::string_view blanks = " \t";
    std::string_view line = header.substr(2, header.find_first_of(std::string_view("\n\0", 2)) - 2);
    line = line.substr(0, line.find_last_not_of(blanks) + 1);
    if (line.empty()) return {};
    line.remove_prefix(line.find_first_not_of(blanks));
    const size_t end = line.find_first_of(blanks);
    std::vector<std::string> words{std::string(line.substr(0, end))};
    if (end != std::string_view::npos) words.emplace_back(line.substr(line.find_first_not_of(blanks, end)));
    return words;
}

Executable::Machine machine_of(std::string_view header) {
    const auto elf = load<Elf32_Ehdr>(as_bytes(header).data());  // both classes agree up to e_machine
    if (elf.e_ident[EI_DATA] != ELFDATA2LSB) return Executable::Machine::other;
    if (elf.e_machine == EM_AARCH64 && elf.e_ident[EI_CLASS] == ELFCLASS64) return Executable::Machine::aarch64;
    return elf.e_machine == EM_ARM ? Executable::Machine::aarch32 : Executable::Machine::other;
}

}  // namespace

std::string path_as_seen_by(pid_t tid, const std::string& path) {
    constexpr std::pair<std::string_view, std::string_view> own_folders[] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}, {"/", "root/"}};
    for (const auto& [prefix, below] : own_folders) {
        if (path.starts_with(prefix)) return fmt::format("/proc/{}/{}{}", tid, below, path.substr(prefix.size()));
    }
    return fmt::format("/proc/{}/cwd/{}", tid, path);
}

std::optional<Executable> find_executable(pid_t tid, const std::string& path) {
    Executable found{.path = path};
    for (int depth = 0; depth <= most_interpreters; ++depth) {
        found.local_path = tid == ::getpid() ? found.path : path_as_seen_by(tid, found.path);
        const std::string header = exec_header_of(found.local_path);
        if (header.starts_with(ELFMAG) && header.size() >= sizeof(Elf32_Ehdr)) {
            found.machine = machine_of(header);
            return found;
        }
        const std::vector<std::string> words =
            header.starts_with("#!") ? interpreter_words(header) : std::vector<std::string>();
        if (words.empty()) break;
        if (found.script_words.empty()) found.script_words = {path};
        found.script_words.insert(found.script_words.begin(), words.begin(), words.end());
        found.path = words.front();
    }
    return std::nullopt;
}

std::string loader_of(const Executable& program) {
    const MappedFile file(program.local_path);
    const auto from = [&](uint64_t offset) {
        ByteReader reader(file.bytes(), program.path);
        reader.skip(offset);
        return reader;
    };
    const auto header = from(0).read<Elf64_Ehdr>();
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
        fail("cannot run {}: it has not been linked", program.path);
    }
    ByteReader segments = from(header.e_phoff);
    std::string loader;
    for (unsigned i = 0; i < header.e_phnum; ++i) {
        const auto segment = segments.read<Elf64_Phdr>();
        if (segment.p_type == PT_LOAD && segment.p_filesz != 0) from(segment.p_offset).skip(segment.p_filesz);
        if (segment.p_type == PT_INTERP) loader = from(segment.p_offset).text(segment.p_filesz);
    }
    return loader;
}

}  // namespace cstrace::capture
