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
    PtraceLoop(const Launcher& launcher, const HelperSocket& reports)
        : reports_(reports), rewriter_(launcher, reports) {}

    void run() {
        // WNOWAIT leaves a dead process hidden from its parent until its end has been reported.
        for (siginfo_t change{}; TEMP_FAILURE_RETRY(::waitid(P_ALL, 0, &change, WEXITED | WNOWAIT | __WALL)) == 0;) {
            const pid_t tid = change.si_pid;
            const bool killed = change.si_code == CLD_KILLED || change.si_code == CLD_DUMPED;
            if (killed || change.si_code == CLD_EXITED) {
                on_end(tid, killed ? change.si_status : 0);
                ::waitpid(tid, nullptr, __WALL);
            } else if (change = {};
                       ::waitid(P_PID, tid, &change, WSTOPPED | WNOHANG | __WALL) == 0 && change.si_pid != 0) {
                on_stop(tid, change.si_status >> 8, change.si_status & 0xff);
            }
        }
    }

private:
    void on_end(pid_t tid, int signal) {
        reports_.send({.kind = HelperMessage::Kind::ended, .pid = tid, .signal = signal});
        rewriter_.on_thread_end(tid);
        note_gone(tid);
    }

    void on_stop(pid_t tid, int event, int signal) {
        const long delivered = event == 0 && signal != system_call_stop ? signal : 0;
        __ptrace_request resume = PTRACE_CONT;
        try {
            if (signal == system_call_stop) rewriter_.on_call_exit(Tracee(tid));
            if (leaving_.contains(tid)) {
                ::ptrace(PTRACE_DETACH, tid, nullptr, delivered);
                return note_gone(tid);
            }
            if (event == PTRACE_EVENT_SECCOMP) {
                const SystemCall call = Tracee(tid).system_call();
                if (call.number == SYS_clone) return leave_process_of(tid);
                if (call.number == SYS_ptrace) {
                    report_debugger(tid);
                } else if (rewriter_.on_exec_call(Tracee(tid), call)) {
                    resume = PTRACE_SYSCALL;
                }
            }
        } catch (const Error&) {
            // The thread was killed while it was stopped, and its end comes next.
        }
        if (unsigned long former = 0;
            event == PTRACE_EVENT_EXEC && ::ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &former) == 0) {
            rewriter_.on_exec_done(static_cast<pid_t>(former), tid);
        }
        // A group-stop, as by Ctrl-Z, must last until SIGCONT.
        if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) resume = PTRACE_LISTEN;
        ::ptrace(resume, tid, nullptr, delivered);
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
        reports_.send(
            {.kind = HelperMessage::Kind::note,
             .text = fmt::format("{} could not use ptrace, since cstrace follows exec with it; if that failed "
                                 "a test, use cstrace as the suite's runner",
                                 printable(thread_name(tid)))});
    }

    const HelperSocket& reports_;
    ExecRewriter rewriter_;
    std::map<pid_t, pid_t>
        leaving_;  // threads to detach from at their next stop, each with the one that waits for that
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

void follow_until_all_end(const Launcher& launcher, const HelperSocket& reports) {
    PtraceLoop(launcher, reports).run();
}

}  // namespace cstrace::capture
