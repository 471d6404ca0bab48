#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace cstrace::capture {

// The file that a shell would run for `name`. Throws if there is none, or if it is not executable.
std::string find_program(const std::string& name);

// A command in a child process, held before its exec so that events can be attached first.
class Workload {
public:
    // Of our descriptors, the command gets those not marked close-on-exec, and `keep_open`. The child calls
    // `before_exec` once it is released.
    explicit Workload(
        const std::vector<std::string>& command, const std::vector<int>& keep_open = {},
        const std::function<void()>& before_exec = [] {});
    Workload(const Workload&) = delete;
    Workload& operator=(const Workload&) = delete;
    ~Workload() { end(); }

    pid_t pid() const { return pid_; }

    // Lets the command run and waits for its exec. Throws if that fails.
    void start();
    // As start(), but the new program waits before its first instruction until resume(). Where ptrace is
    // forbidden, returns false with the command still held.
    bool start_stopped();
    // After start_stopped(): lets the dynamic loader, if there is one, map the libraries and stop before it runs any.
    void load_libraries();
    void resume() const;

    // The exit status as a shell gives it, once the command has ended.
    std::optional<int> status();
    int wait();
    // The signal that killed it; 0 if it has not ended so.
    int fatal_signal() const { return fatal_signal_; }
    // Ends the command if it still runs: with SIGTERM, and ten seconds later with SIGKILL.
    void end(const std::function<void()>& meanwhile = [] {});

private:
    void release();
    void check_exec();
    std::optional<int> next_stop() const;
    void reap(int flags) noexcept;

    std::string program_;
    pid_t pid_ = -1;
    Descriptor channel_;  // carries our go-ahead, and then exec's errno if it fails
    bool released_ = false;
    std::optional<int> status_;
    int fatal_signal_ = 0;
};

}  // namespace cstrace::capture
