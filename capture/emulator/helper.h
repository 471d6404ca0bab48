// Processes that work beside an emulated recording, and the messages that they exchange.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/descriptor.h"

namespace cstrace::capture {

struct HelperMessage {
    enum class Kind : uint8_t {
        ready,          // from any helper: process `pid` waits for work
        failed,         // from any helper: `text` says why it has ended
        done,           // from the drain process: the file is finished, and `text` has its bytes of trace
        nothing_ran,    // from the drain process: no AArch64 program started, so there is no file
        note,           // `text` is for the user
        announce,       // the same, and is not to wait for the end
        unarmed,        // from the drain process: `text` says why the trigger was not watched
        snapshot,       // to the drain process: the user asks for one
        lost,           // `text` was not recorded, for the reason in `explanation`
        following,      // every exec will be followed
        not_following,  // none will, for the reason in `text`
        ended,          // process `pid` has ended, by `signal` unless that is 0
    };

    Kind kind = Kind::ready;
    int32_t pid = 0;
    int32_t signal = 0;
    std::string text;
    std::string explanation;
};

// One end of a socket pair. No command inherits it.
class HelperSocket {
public:
    HelperSocket() = default;
    static std::pair<HelperSocket, HelperSocket> make_pair();

    int fd() const { return socket_.get(); }
    // Dropped if the other end has gone.
    void send(const HelperMessage& message) const;
    // Nothing if no message comes in time (a negative time never runs out), or if the other end has gone.
    std::optional<HelperMessage> receive(int milliseconds = -1);
    // Whether receive() has found the other end gone.
    bool is_closed() const { return closed_; }

private:
    Descriptor socket_;
    bool closed_ = false;
};

// Runs `work` in a forked process that has a session of its own, so that neither the terminal nor a signal to our
// process group ends it.
class HelperProcess {
public:
    enum class Parent : uint8_t {
        this_process,
        init,  // also out of reach of CTest, which kills every descendant of a test that times out
    };

    // Of our descriptors, the helper keeps only `kept`.
    HelperProcess(Parent parent, const std::vector<int>& kept, const std::function<void()>& work);
    HelperProcess(const HelperProcess&) = delete;
    HelperProcess& operator=(const HelperProcess&) = delete;
    // Gives the helper a moment to end, and otherwise leaves it running.
    ~HelperProcess();

private:
    pid_t child_ = -1;
};

}  // namespace cstrace::capture
