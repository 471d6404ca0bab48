#pragma once

#include <poll.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "capture/process/workload.h"

namespace cstrace::capture {

// Decides when a recording is over: when the command or the attached process ends, when the time is up, or on
// SIGINT, SIGTERM or SIGHUP. A command is handed such a signal and has a moment to end by itself, still recorded.
//
// Those signals and SIGUSR2 are blocked while this lives. Make it just before the recording starts.
class RunControl {
public:
    using Clock = std::chrono::steady_clock;

    // `workload` may be null.
    RunControl(Workload* workload, std::optional<pid_t> attached, std::optional<double> seconds);
    RunControl(const RunControl&) = delete;
    RunControl& operator=(const RunControl&) = delete;
    ~RunControl();

    // Makes wait() return early when one of these can be read.
    void watch(const std::vector<int>& fds);
    // Sleeps for at most `timeout`. False once the recording is over.
    bool wait(std::chrono::nanoseconds timeout);
    // Whether SIGUSR2 came since the last call.
    bool take_snapshot_request() { return std::exchange(snapshot_requested_, false); }
    // The signal that has killed the command; 0 if none has.
    int fatal_signal() const { return workload_ != nullptr ? workload_->fatal_signal() : 0; }
    // For a recording that has ended early: waits for as long as it would have gone on, and watches nothing more.
    void let_command_run();
    // The same for one that has failed, which is no reason to end the command. `warn` hears of it, unless that is over.
    void outlive_failure(
        const std::exception& failure, const std::function<void(const std::string&)>& warn,
        const std::function<void()>& stop_recording = [] {});
    // Ends the command if it still runs. Returns its exit status, or 0 if it was we who ended it.
    int finish(const std::function<void()>& meanwhile = [] {});

private:
    void read_signals();

    Workload* workload_;
    std::optional<pid_t> attached_;
    Descriptor signals_;
    Descriptor attached_exit_;
    sigset_t old_mask_{};
    std::vector<pollfd> polled_;  // signals_, attached_exit_, then those watched
    Clock::time_point deadline_ = Clock::time_point::max();
    bool interrupted_ = false;
    bool over_ = false;
    bool snapshot_requested_ = false;
};

}  // namespace cstrace::capture
