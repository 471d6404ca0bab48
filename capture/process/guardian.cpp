#include "capture/process/guardian.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.h"

namespace cstrace::capture {
namespace {

// Out of reach of what is aimed at the recorder: its terminal, its process group and its name.
void detach_from_recorder() {
    sigset_t all;
    sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    ::setsid();
    ::prctl(PR_SET_NAME, "trace-guardian");
    std::memset(program_invocation_name, '-', std::strlen(program_invocation_name));
}

}  // namespace

Guardian::Guardian(std::function<void()> undo) : undo_(std::move(undo)) {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_errno("cannot start a guardian process");
    lifeline_ = Descriptor(ends[0]);
    Descriptor other_end(ends[1]);
    pid_ = ::fork();
    if (pid_ < 0) fail_errno("cannot start a guardian process");
    char ready = 0;
    if (pid_ == 0) {
        lifeline_ = Descriptor();
        detach_from_recorder();
        ::send(other_end.get(), &ready, 1, MSG_NOSIGNAL);
        ::recv(other_end.get(), &ready, 1, 0);
        undo_();
        ::_exit(0);
    }
    other_end = Descriptor();
    if (::recv(lifeline_.get(), &ready, 1, 0) != 1) fail("cannot start a guardian process");
}

Guardian::~Guardian() {
    ::shutdown(lifeline_.get(), SHUT_RDWR);
    int status = -1;
    ::waitpid(pid_, &status, 0);
    if (status != 0) undo_();
}

}  // namespace cstrace::capture
