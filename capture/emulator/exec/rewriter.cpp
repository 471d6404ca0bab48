#include "capture/emulator/exec/rewriter.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <random>

#include "base/byte_writer.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

// The program's path as the kernel would spell it. Nothing for a call that will run no program.
std::optional<std::string> exec_path(const Tracee& tracee, const SystemCall& call) {
    if (call.number == SYS_execve) return tracee.read_string(call.arguments[0]);
    const auto folder = static_cast<int>(call.arguments[0]), flags = static_cast<int>(call.arguments[4]);
    std::optional<std::string> path = tracee.read_string(call.arguments[1]);
    if (!path || (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0) return std::nullopt;
    if (path->empty()) {
        return (flags & AT_EMPTY_PATH) != 0 ? std::optional(fmt::format("/dev/fd/{}", folder)) : std::nullopt;
    }
    if (folder != AT_FDCWD && !path->starts_with('/')) path = fmt::format("/dev/fd/{}/{}", folder, *path);
    std::error_code ignored;
    const bool refused = (flags & AT_SYMLINK_NOFOLLOW) != 0 &&
                         std::filesystem::is_symlink(path_as_seen_by(tracee.tid(), *path), ignored);
    return refused ? std::nullopt : path;
}

// A path such as /dev/fd/3 may mean nothing after the exec, when QEMU opens it. This gives `program` one that lasts.
// For a file that has none, such as a memfd, that path needs the descriptor which is returned.
Descriptor give_lasting_path(Executable& program) {
    if (!program.path.starts_with("/dev/fd/") && !program.path.starts_with("/proc/")) return {};
    Descriptor file = open_regular_file(program.local_path);
    const std::string ours = fmt::format("/proc/{}/fd/{}", ::getpid(), file.get());
    std::error_code ignored;
    program.path = std::filesystem::read_symlink(ours, ignored);
    if (std::filesystem::equivalent(program.path, ours, ignored)) return {};
    program.path = ours;
    return file;
}

bool would_gain_privileges(const Executable& program) {
    struct stat status {};
    return ::geteuid() != 0 && ::stat(program.local_path.c_str(), &status) == 0 && (status.st_mode & S_ISUID) != 0 &&
           status.st_uid != ::geteuid();
}

// argv, envp and their strings, as they are to lie at `address`.
ByteWriter exec_image(const Invocation& invocation, uint64_t address) {
    const uint64_t strings_address =
        address + sizeof address * (invocation.arguments.size() + 1 + invocation.environment.size() + 1);
    ByteWriter image, strings;
    for (const std::vector<std::string>* list : {&invocation.arguments, &invocation.environment}) {
        for (const std::string& text : *list) {
            image.put(uint64_t{strings_address + strings.size()});
            strings.c_string(text);
        }
        image.put(uint64_t{0});
    }
    image.append(strings.bytes());
    return image;
}

}  // namespace

ExecRewriter::ExecRewriter(const Launcher& launcher, const HelperSocket& reports)
    : launcher_(launcher), reports_(reports), next_mark_(std::mt19937_64(std::random_device()())()) {}

bool ExecRewriter::on_exec_call(const Tracee& tracee, const SystemCall& call) {
    std::optional<std::string> path;
    try {
        path = exec_path(tracee, call);
        return path && replace(tracee, call, *path);
    } catch (const Error& error) {
        lose(path.value_or("a program, by a process that hides its memory"), error.what());
        return false;
    }
}

bool ExecRewriter::replace(const Tracee& tracee, const SystemCall& call, const std::string& path) {
    std::optional<Executable> program = find_executable(tracee.tid(), path);
    if (!program) return false;
    if (would_gain_privileges(*program)) {
        const std::string text = fmt::format("{} is set-user-ID, which has no effect while exec is followed; {}",
                                             printable(program->path), how_to_do_without_ptrace);
        reports_.send({.kind = HelperMessage::Kind::note, .text = text});
    }
    const Launcher::Treatment treatment = launcher_.treatment_of(*program);
    if (treatment == Launcher::Treatment::native) return false;

    const size_t argv_index = call.number == SYS_execve ? 1 : 2;
    const auto arguments = tracee.read_strings(call.arguments[argv_index]);
    const auto environment = tracee.read_strings(call.arguments[argv_index + 1]);
    if (!arguments || !environment) return false;  // the kernel will refuse them too
    Invocation invocation{*arguments, *environment};
    if (launcher_.needs_no_change(invocation)) return false;

    Replaced replaced{.original = call, .program = path, .nameless_file = give_lasting_path(*program)};
    invocation = treatment == Launcher::Treatment::emulated ? launcher_.emulate(*program, std::move(invocation))
                                                            : launcher_.substitute(*program, std::move(invocation));
    const uint64_t size = sizeof(Scratch::mark) + exec_image(invocation, 0).size();
    if (const std::optional<Scratch> scratch = take_scratch(tracee, size)) {
        const uint64_t argv = scratch->address + sizeof scratch->mark;
        const ByteWriter image = exec_image(invocation, argv);
        tracee.write(argv, image.bytes());
        const uint64_t envp = argv + sizeof argv * (invocation.arguments.size() + 1);
        tracee.replace_call(call, SYS_execve, {load<uint64_t>(image.bytes().data()), argv, envp});
        replaced.by = Replaced::By::exec_of_qemu;
        replaced.scratch = *scratch;
    } else {
        replaced.scratch.size = std::bit_ceil(std::max<uint64_t>(size, 64 << 10));
        tracee.replace_call(
            call, SYS_mmap,
            {0, replaced.scratch.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, ~uint64_t{0}, 0});
    }
    replaced_.insert_or_assign(tracee.tid(), std::move(replaced));
    return true;
}

void ExecRewriter::on_call_exit(const Tracee& tracee) {
    const auto node = replaced_.extract(tracee.tid());
    if (!node) return;
    const Replaced& replaced = node.mapped();
    const int64_t result = tracee.result();
    if (replaced.by == Replaced::By::mmap && result > 0) {
        const Scratch scratch{static_cast<uint64_t>(result), replaced.scratch.size, next_mark_++};
        tracee.repeat(replaced.original);
        tracee.write(scratch.address, ByteWriter().put(scratch.mark).bytes());
        return keep_scratch(scratch);
    }
    tracee.return_from(replaced.original, result);
    constexpr int64_t first_restart_code = 512;  // ERESTARTSYS: the kernel will make the call again
    if (-result != E2BIG && -result < first_restart_code) {
        lose(replaced.program,
             fmt::format("cannot run {}: {}", launcher_.qemu().program, std::strerror(static_cast<int>(-result))));
    }
}

void ExecRewriter::on_exec_done(pid_t former_tid, pid_t pid) {
    auto node = replaced_.extract(former_tid);
    on_thread_end(pid);
    if (!node) return;
    keep_scratch(node.mapped().scratch);
    if (node.mapped().nameless_file) nameless_files_[pid] = std::move(node.mapped().nameless_file);
}

void ExecRewriter::on_thread_end(pid_t tid) {
    replaced_.erase(tid);
    nameless_files_.erase(tid);
}

// After vfork, the memory outlives the exec, in the parent. Reusing it keeps make from growing with each test.
std::optional<ExecRewriter::Scratch> ExecRewriter::take_scratch(const Tracee& tracee, uint64_t size) {
    const auto found = std::ranges::find_if(spare_, [&](const Scratch& scratch) {
        return scratch.size >= size && tracee.read_word(scratch.address) == scratch.mark;
    });
    if (found == spare_.end()) return std::nullopt;
    const Scratch scratch = *found;
    spare_.erase(found);
    return scratch;
}

void ExecRewriter::keep_scratch(const Scratch& scratch) {
    constexpr size_t most_spare = 256;
    spare_.push_front(scratch);
    if (spare_.size() > most_spare) spare_.pop_back();
}

void ExecRewriter::lose(const std::string& program, const std::string& why) const {
    reports_.send({.kind = HelperMessage::Kind::lost, .text = "exec of " + program, .explanation = why});
}

}  // namespace cstrace::capture
