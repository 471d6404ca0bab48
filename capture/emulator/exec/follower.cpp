#include "capture/emulator/exec/follower.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/emulator/exec/ptrace_loop.h"
#include "capture/emulator/exec/tracee.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

// Stops exec, and the two calls with which a process asks for another tracer. Returns an errno.
int install_exec_filter() {
    const auto load_field = [](uint32_t offset) { return sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); };
    // A jump's last two fields are how many instructions it skips if its test is true, and if it is false.
    std::array<sock_filter, 13> filter{{
        load_field(offsetof(seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, host_audit_arch(), 0, 9),
        load_field(offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 8, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execveat, 7, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 2),
        load_field(offsetof(seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_UNTRACED, 4, 3),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 2),
        load_field(offsetof(seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PTRACE_TRACEME, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
    }};
    const sock_fprog program{filter.size(), filter.data()};
    // Without SPEC_ALLOW, kernels before 5.16 slow every filtered process with mitigations meant for sandboxes.
    const auto install = [&] {
        return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0;
    };
    if (install() || (errno == EACCES && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install())) return 0;
    return errno;
}

std::string why_ptrace_is_refused(pid_t pid, int error) {
    if (parse_number(status_field(pid, "TracerPid")).value_or(0) != 0) {
        return "ptrace is in use already, by a debugger, strace or another cstrace";
    }
    const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
    if (scope > "1") return fmt::format("ptrace is forbidden, since kernel.yama.ptrace_scope is {}", scope);
    return fmt::format("ptrace is forbidden here, as in some containers ({})", std::strerror(error));
}

void run_follower(const Launcher& launcher, HelperSocket& to_command, const HelperSocket& reports) {
    to_command.send({.kind = HelperMessage::Kind::ready, .pid = ::getpid()});
    const std::optional<HelperMessage> command = to_command.receive();
    if (!command) return;
    if (const int error = seize_process_tree(command->pid); error != 0) {
        return to_command.send(
            {.kind = HelperMessage::Kind::failed, .text = why_ptrace_is_refused(command->pid, error)});
    }
    to_command.send({.kind = HelperMessage::Kind::following});
    std::ignore = ::chdir("/");  // a daemon may keep us for long
    follow_until_all_end(command->pid, launcher, reports);
}

}  // namespace

ExecFollower::ExecFollower(const Launcher& launcher, HelperSocket reports, HelperProcess::Parent parent)
    : reports_(std::move(reports)) {
    HelperSocket to_command;
    std::tie(to_helper_, to_command) = HelperSocket::make_pair();
    helper_.emplace(parent, std::vector{to_command.fd(), reports_.fd()},
                    [&] { run_follower(launcher, to_command, reports_); });
}

std::string ExecFollower::why_not_followed() {
    const char* wanted = std::getenv("CSTRACE_FOLLOW_EXEC");
    if (wanted != nullptr && std::string_view(wanted) == "0") return "CSTRACE_FOLLOW_EXEC is 0";
    if (host_audit_arch() == 0) return "this host is neither x86-64 nor AArch64";
    if (std::error_code ignored; std::filesystem::read_symlink("/proc/self", ignored) != std::to_string(::getpid())) {
        return "/proc belongs to another PID namespace";
    }
    if (const std::optional<HelperMessage> helper = to_helper_.receive()) {
        ::prctl(PR_SET_PTRACER, helper->pid, 0, 0, 0);  // Yama otherwise lets only our ancestors trace us
        to_helper_.send({.kind = HelperMessage::Kind::ready, .pid = ::getpid()});
    }
    const std::optional<HelperMessage> answer = to_helper_.receive();
    if (!answer) return "ptrace is forbidden here, and the process that tried it was killed";
    if (answer->kind == HelperMessage::Kind::failed) return answer->text;
    const int error = install_exec_filter();
    return error == 0 ? "" : fmt::format("seccomp filters are forbidden here ({})", std::strerror(error));
}

bool ExecFollower::follow_this_process() {
    const std::string why = why_not_followed();
    reports_.send(
        {.kind = why.empty() ? HelperMessage::Kind::following : HelperMessage::Kind::not_following, .text = why});
    return why.empty();
}

void ExecFollower::close_sockets() {
    reports_ = {};
    to_helper_ = {};
}

}  // namespace cstrace::capture
