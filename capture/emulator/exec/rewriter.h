// Turns a stopped thread's exec of an AArch64 program into an exec of QEMU.
//
// The new arguments need memory in that process, and its stack will not do: posix_spawn's and Go's are tiny. So:
//
//   execve(app) stops ──▶ runs as mmap ──▶ the thread is moved back ──▶ execve(app) stops ──▶ runs as execve(qemu)
//
// A signal may be handled between any two steps. If the last fails, the thread sees its own exec fail.
#pragma once

#include <deque>
#include <map>

#include "base/descriptor.h"
#include "capture/emulator/exec/tracee.h"
#include "capture/emulator/helper.h"
#include "capture/emulator/launcher.h"

namespace cstrace::capture {

constexpr std::string_view how_to_do_without_ptrace =
    "if that failed a test, make cstrace the suite's runner, with CSTRACE_FOLLOW_EXEC=0";

class ExecRewriter {
public:
    // Programs that cannot be traced are reported to `reports`, and run as they would without us.
    ExecRewriter(const Launcher& launcher, const HelperSocket& reports);

    // The thread has stopped at the entry to execve or execveat. True if it must stop at the exit from that call too.
    bool on_exec_call(const Tracee& tracee, const SystemCall& call);
    void on_call_exit(const Tracee& tracee);
    // An exec has succeeded, and thread `former_tid` is now process `pid`.
    void on_exec_done(pid_t former_tid, pid_t pid);
    void on_thread_end(pid_t tid);

private:
    // Memory that we have mapped in some process. Its first word is `mark`, which tells whether a process has it.
    struct Scratch {
        uint64_t address = 0;
        uint64_t size = 0;
        uint64_t mark = 0;
    };
    struct Replaced {
        enum class By : uint8_t { mmap, exec_of_qemu };

        By by = By::mmap;
        SystemCall original;
        std::string program;
        Scratch scratch;
        Descriptor nameless_file;  // a program that has no path, which QEMU opens through our /proc/PID/fd
    };

    bool replace(const Tracee& tracee, const SystemCall& call, const std::string& path);
    std::optional<Scratch> take_scratch(const Tracee& tracee, uint64_t size);
    void keep_scratch(const Scratch& scratch);
    void lose(const std::string& program, const std::string& why) const;

    const Launcher& launcher_;
    const HelperSocket& reports_;
    std::map<pid_t, Replaced> replaced_;          // by thread
    std::map<pid_t, Descriptor> nameless_files_;  // by the process that runs one
    std::deque<Scratch> spare_;                   // the latest first
    uint64_t next_mark_;
};

}  // namespace cstrace::capture
