#include "capture/emulator/exec/ptrace_loop.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator/exec/rewriter.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

constexpr int system_call_stop = SIGTRAP | 0x80;  // with PTRACE_O_TRACESYSGOOD

class PtraceLoop {
public:
    PtraceLoop(pid_t command, const Launcher& launcher, const HelperSocket& reports)
        : command_(command), reports_(reports), rewriter_(launcher, reports) {}

    void run() {
        // WNOWAIT leaves a dead process hidden from its parent until its end has been reported.
        for (siginfo_t change{}; TEMP_FAILURE_RETRY(::waitid(P_ALL, 0, &change, WEXITED | WNOWAIT | __WALL)) == 0;) {
            if (change.si_code == CLD_TRAPPED) {
                take_stop(change.si_pid);
            } else {
                take_end(change.si_pid, change.si_code == CLD_EXITED ? 0 : change.si_status);
            }
        }
    }

private:
    void take_end(pid_t tid, int signal) {
        if (tid == command_ && command_has_forked_) report_survivors();
        reports_.send({.kind = HelperMessage::Kind::ended, .pid = tid, .signal = signal});
        ::waitpid(tid, nullptr, __WALL);
        rewriter_.on_thread_end(tid);
        note_gone(tid);
    }

    // If the thread is killed meanwhile, its end comes next.
    void take_stop(pid_t tid) {
        siginfo_t stop{};
        if (::waitid(P_PID, tid, &stop, WSTOPPED | WNOHANG | __WALL) != 0 || stop.si_pid == 0) return;
        const int event = stop.si_status >> 8, signal = stop.si_status & 0xff;
        std::optional<__ptrace_request> resume;
        try {
            resume = on_stop(Tracee(tid), event, signal);
        } catch (const Error&) {
            resume = PTRACE_CONT;
        }
        const long delivered = event == 0 && signal != system_call_stop ? signal : 0;
        if (resume) ::ptrace(*resume, tid, nullptr, delivered);
        if (resume == PTRACE_DETACH) note_gone(tid);
    }

    // How to resume the thread; nothing if that is done elsewhere.
    std::optional<__ptrace_request> on_stop(const Tracee& tracee, int event, int signal) {
        if (signal == system_call_stop) rewriter_.on_call_exit(tracee);
        if (leaving_.contains(tracee.tid())) return PTRACE_DETACH;
        command_has_forked_ |= event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK;
        if (event == PTRACE_EVENT_SECCOMP) return on_filtered_call(tracee);
        if (event == PTRACE_EVENT_EXEC) {
            unsigned long former_tid = tracee.tid();
            ::ptrace(PTRACE_GETEVENTMSG, tracee.tid(), nullptr, &former_tid);
            rewriter_.on_exec_done(static_cast<pid_t>(former_tid), tracee.tid());
        }
        // A group-stop, as by Ctrl-Z, must last until SIGCONT.
        return event == PTRACE_EVENT_STOP && signal != SIGTRAP ? PTRACE_LISTEN : PTRACE_CONT;
    }

    std::optional<__ptrace_request> on_filtered_call(const Tracee& tracee) {
        const SystemCall call = tracee.system_call();
        switch (call.number) {
        case SYS_execve:
        case SYS_execveat: return rewriter_.on_exec_call(tracee, call) ? PTRACE_SYSCALL : PTRACE_CONT;
        case SYS_clone: leave_process_of(tracee.tid()); return std::nullopt;
        case SYS_ptrace: report_debugger(tracee.tid()); return PTRACE_CONT;
        default: return PTRACE_CONT;  // stopped by a filter of the program's own
        }
    }

    // LeakSanitizer clones with CLONE_UNTRACED as a program exits, and then stops all its threads by ptrace. A thread
    // can have only one tracer, so we detach from them all first, and from `cloner` last.
    void leave_process_of(pid_t cloner) {
        for (const pid_t tid : list_threads(cloner)) {
            const bool can_stop = !status_field(tid, "State").starts_with('Z');
            if (tid != cloner && can_stop && ::ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) == 0)
                leaving_[tid] = cloner;
        }
        detach_if_last(cloner);
    }

    void note_gone(pid_t tid) {
        if (const auto node = leaving_.extract(tid)) detach_if_last(node.mapped());
    }

    void detach_if_last(pid_t cloner) {
        const auto holds_it_up = [&](const auto& entry) { return entry.second == cloner; };
        if (std::ranges::none_of(leaving_, holds_it_up)) ::ptrace(PTRACE_DETACH, cloner, nullptr, nullptr);
    }

    void report_debugger(pid_t tid) const {
        const std::string text = fmt::format("{} could not use ptrace, since cstrace follows exec with it; {}",
                                             printable(thread_name(tid)), how_to_do_without_ptrace);
        reports_.send({.kind = HelperMessage::Kind::note, .text = text});
    }

    // A host program that runs on is no gap, since it may never start an AArch64 one. But it may, so it is named.
    void report_survivors() const {
        const std::string tracer = std::to_string(::getpid());
        for (const pid_t pid : list_processes()) {
            if (status_field(pid, "TracerPid") != tracer || status_field(pid, "State").starts_with('Z')) continue;
            const std::string text = fmt::format(
                "the command left {} running; what that starts from now on is not traced", printable(thread_name(pid)));
            reports_.send({.kind = HelperMessage::Kind::note, .text = text});
        }
    }

    pid_t command_;
    bool command_has_forked_ = false;
    const HelperSocket& reports_;
    ExecRewriter rewriter_;
    // Threads to detach from at their next stop, each with the cloner that waits for that.
    std::map<pid_t, pid_t> leaving_;
};

}  // namespace

int seize_process_tree(pid_t pid) {
    constexpr long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                             PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    if (::ptrace(PTRACE_SEIZE, pid, nullptr, options) != 0) return errno;
    try {
        Tracee(pid).read_word(reinterpret_cast<uint64_t>(&pid));  // a container may forbid this by itself
        return 0;
    } catch (const Error&) {
        return EPERM;
    }
}

void follow_until_all_end(pid_t command, const Launcher& launcher, const HelperSocket& reports) {
    PtraceLoop(command, launcher, reports).run();
}

}  // namespace cstrace::capture
