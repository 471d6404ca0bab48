#include "capture/process/workload.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

[[noreturn]] void exec_when_released(int channel, const char* program, char* const* arguments,
                                     const std::vector<int>& keep_open,
                                     const std::function<void()>& before_exec) noexcept {
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    for (const int fd : keep_open) ::fcntl(fd, F_SETFD, 0);
    char go = 0;
    if (::read(channel, &go, 1) == 1) {
        before_exec();
        ::execv(program, arguments);
        const int code = errno;
        ::send(channel, &code, sizeof code, MSG_NOSIGNAL);
    }
    ::_exit(127);
}

bool has_dynamic_loader(pid_t pid) {
    const std::string entries = read_file(fmt::format("/proc/{}/auxv", pid)).value_or("");
    for (ByteReader in(as_bytes(entries), "auxv"); in.remaining() >= sizeof(Elf64_auxv_t);) {
        if (const auto entry = in.read<Elf64_auxv_t>(); entry.a_type == AT_BASE) return entry.a_un.a_val != 0;
    }
    return false;
}

}  // namespace

std::string find_program(const std::string& name) {
    std::error_code ignored;
    if (name.find('/') != std::string::npos) {
        if (::access(name.c_str(), X_OK) != 0) fail_errno("cannot run {}", name);
        if (!std::filesystem::is_regular_file(name, ignored)) fail("cannot run {}: it is not a regular file", name);
        return name;
    }
    const char* search = std::getenv("PATH");
    for (const std::string& directory : split(search != nullptr ? search : "/usr/bin:/bin", ':')) {
        std::string path = fmt::format("{}/{}", directory, name);
        if (std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0) return path;
    }
    const bool here = std::filesystem::is_regular_file(name, ignored);
    fail("cannot run {}: it is not on PATH{}", name, here ? fmt::format("; did you mean ./{}?", name) : "");
}

Workload::Workload(const std::vector<std::string>& command, const std::vector<int>& keep_open,
                   const std::function<void()>& before_exec)
    : program_(find_program(command.at(0))) {
    std::vector<char*> arguments(command.size() + 1);
    for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());

    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_errno("cannot run {}", program_);
    channel_ = Descriptor(ends[0]);
    const Descriptor child_end(ends[1]);
    struct sigaction on_child {};  // if our parent left SIGCHLD ignored, the exit status would be thrown away
    on_child.sa_flags = SA_NOCLDSTOP;
    ::sigaction(SIGCHLD, &on_child, nullptr);
    pid_ = ::fork();
    if (pid_ < 0) fail_errno("cannot run {}", program_);
    if (pid_ == 0) {
        ::close(channel_.get());
        exec_when_released(child_end.get(), program_.c_str(), arguments.data(), keep_open, before_exec);
    }
}

void Workload::start() {
    release();
    check_exec();
}

bool Workload::start_stopped() {
    if (::ptrace(PTRACE_SEIZE, pid_, nullptr, long{PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD}) != 0) return false;
    release();
    while (const std::optional<int> stop = next_stop()) {
        const int event = *stop >> 16;
        if (event == PTRACE_EVENT_EXEC) break;
        ::ptrace(PTRACE_CONT, pid_, nullptr, long{event == 0 ? WSTOPSIG(*stop) : 0});
    }
    check_exec();
    return true;
}

// Its end is only looked at here, and reaped later.
std::optional<int> Workload::next_stop() const {
    siginfo_t change{};
    if (::waitid(P_PID, pid_, &change, WEXITED | WSTOPPED | WNOWAIT) != 0 || change.si_code != CLD_TRAPPED)
        return std::nullopt;
    int raw = 0;
    ::waitpid(pid_, &raw, 0);
    return raw;
}

// Every loader sets the first thread up before it runs other code, and glibc's has mapped the libraries by then.
void Workload::load_libraries() {
    if (!has_dynamic_loader(pid_)) return;
    for (long signal = 0; ::ptrace(PTRACE_SYSCALL, pid_, nullptr, signal) == 0;) {
        const std::optional<int> stop = next_stop();
        if (!stop) return;
        const bool is_in_call = WSTOPSIG(*stop) == (SIGTRAP | 0x80);
        signal = is_in_call || *stop >> 16 != 0 ? 0 : WSTOPSIG(*stop);
        __ptrace_syscall_info call{};
        if (is_in_call && ::ptrace(PTRACE_GET_SYSCALL_INFO, pid_, sizeof call, &call) <= 0) return;
        if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_set_tid_address) return;
    }
}

void Workload::resume() const { ::ptrace(PTRACE_DETACH, pid_, nullptr, nullptr); }

void Workload::release() {
    released_ = true;
    if (::send(channel_.get(), "", 1, MSG_NOSIGNAL) != 1) fail("cannot run {}: it was killed first", program_);
}

void Workload::check_exec() {
    int code = 0;
    if (TEMP_FAILURE_RETRY(::recv(channel_.get(), &code, sizeof code, 0)) <= 0) return;
    if (code == ENOEXEC) fail("cannot run {}: it is neither a program for this machine nor a #! script", program_);
    if (code == ENOENT) fail("cannot run {}: its interpreter or dynamic loader is missing", program_);
    fail("cannot run {}: {}", program_, std::strerror(code));
}

void Workload::reap(int flags) noexcept {
    int raw = 0;
    if (status_ || ::waitpid(pid_, &raw, flags) != pid_) return;
    fatal_signal_ = WIFSIGNALED(raw) ? WTERMSIG(raw) : 0;
    status_ = fatal_signal_ != 0 ? 128 + fatal_signal_ : WEXITSTATUS(raw);
}

std::optional<int> Workload::status() {
    reap(WNOHANG);
    return status_;
}

int Workload::wait() {
    for (reap(0); !status_; reap(0)) {
        if (errno != EINTR) fail_errno("cannot wait for {}", program_);
    }
    return *status_;
}

void Workload::end(const std::function<void()>& meanwhile) {
    if (status()) return;
    if (released_) {
        resume();
        ::kill(pid_, SIGTERM);
        for (int milliseconds = 0; milliseconds < 10'000; ++milliseconds) {
            ::usleep(1000);
            meanwhile();
            if (status()) return;
        }
    }
    ::kill(pid_, SIGKILL);
    reap(0);
}

}  // namespace cstrace::capture
