#include "capture/process/run_control.h"

#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.h"

namespace cstrace::capture {

RunControl::RunControl(Workload* workload, std::optional<pid_t> attached, std::optional<double> seconds)
    : workload_(workload), attached_(attached) {
    sigset_t handled;
    sigemptyset(&handled);
    for (const int number : {SIGINT, SIGTERM, SIGUSR2, SIGCHLD}) sigaddset(&handled, number);
    struct sigaction hang_up {};
    ::sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler != SIG_IGN) sigaddset(&handled, SIGHUP);  // respect nohup
    signals_ = Descriptor(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) fail_errno("cannot watch for signals");
    ::sigprocmask(SIG_BLOCK, &handled, &old_mask_);

    if (attached) attached_exit_ = Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, *attached, 0)));
    polled_ = {{signals_.get(), POLLIN, 0}, {attached_exit_.get(), POLLIN, 0}};
    over_ = workload_ != nullptr && workload_->status();
    if (seconds) {
        const std::chrono::duration<double> limit(std::min(*seconds, 1e9));
        deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(limit);
    }
}

RunControl::~RunControl() {
    read_signals();  // or a late one would kill us as it is unblocked
    ::sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

void RunControl::watch(const std::vector<int>& fds) {
    for (const int fd : fds) polled_.push_back({fd, POLLIN, 0});
}

bool RunControl::wait(std::chrono::nanoseconds timeout) {
    using namespace std::chrono_literals;
    if (over_) return false;
    const auto sleep = std::max(0ns, std::min<std::chrono::nanoseconds>(timeout, deadline_ - Clock::now()));
    const timespec limit{sleep / 1s, (sleep % 1s).count()};
    if (::ppoll(polled_.data(), polled_.size(), &limit, nullptr) > 0) {
        if (polled_[0].revents != 0) read_signals();
        if (polled_[1].revents != 0) over_ = true;
        for (pollfd& entry : polled_) {
            if ((entry.revents & POLLHUP) != 0) entry.fd = -1;  // its thread is gone, and it would stay ready for ever
        }
    }
    if (attached_ && !attached_exit_ && ::kill(*attached_, 0) != 0 && errno == ESRCH) over_ = true;  // before Linux 5.3
    if (Clock::now() >= deadline_) over_ = true;
    return !over_;
}

void RunControl::read_signals() {
    constexpr std::chrono::seconds grace(2);
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGUSR2) {
            snapshot_requested_ = true;
        } else if (workload_ == nullptr) {
            over_ = over_ || signal.ssi_signo != SIGCHLD;
        } else if (workload_->status()) {
            over_ = true;
        } else if (signal.ssi_signo != SIGCHLD) {
            // The terminal has sent Ctrl-C to the command as well.
            const bool from_terminal = signal.ssi_signo == SIGINT && signal.ssi_code == SI_KERNEL;
            if (!from_terminal) ::kill(workload_->pid(), static_cast<int>(signal.ssi_signo));
            over_ = over_ || std::exchange(interrupted_, true);
            deadline_ = std::min(deadline_, Clock::now() + grace);
        }
    }
}

void RunControl::let_command_run() {
    polled_.resize(2);
    while (workload_ != nullptr && wait(std::chrono::hours(1))) {
    }
}

void RunControl::outlive_failure(const std::exception& failure, const std::function<void(const std::string&)>& warn,
                                 const std::function<void()>& stop_recording) {
    // The command is looked at first, since closing events can take longer than the rest of its run.
    const bool is_running = workload_ != nullptr && !over_ && !workload_->status();
    stop_recording();
    if (!is_running) return;
    warn(fmt::format("{}; the command runs on untraced", failure.what()));
    let_command_run();
}

int RunControl::finish(const std::function<void()>& meanwhile) {
    if (workload_ == nullptr) return 0;
    if (const std::optional<int> status = workload_->status()) return *status;
    workload_->end(meanwhile);
    return interrupted_ ? workload_->wait() : 0;
}

}  // namespace cstrace::capture
