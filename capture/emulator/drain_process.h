// The helper process that writes an emulated recording.
//
// A test runner ends a test that takes too long with SIGKILL, and cstrace with it. The latest trace of each thread is
// then still in the channel, and this process is left to finish the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/emulator/helper.h"
#include "capture/emulator/plugin/channel.h"
#include "capture/output/part_queue.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// The memory that every QEMU of a recording attaches. System V memory needs no descriptor or file, and goes with its
// last user.
class SharedChannel {
public:
    explicit SharedChannel(bool timestamps);
    SharedChannel(const SharedChannel&) = delete;
    SharedChannel& operator=(const SharedChannel&) = delete;
    ~SharedChannel();

    int id() const { return id_; }
    qemu::Channel& get() const { return *static_cast<qemu::Channel*>(memory_); }

private:
    int id_;
    void* memory_ = nullptr;
};

struct DrainJob {
    const RecordRequest& request;
    PartQueue* queue;  // for a Reduction
    tracefile::RecordingStart start;
};

struct DrainOutcome {
    bool has_recording = false;    // false if no AArch64 program started
    std::string why_not_followed;  // empty if exec was followed
    std::vector<std::string> notes;
    std::string why_unarmed;
    uint64_t trace_bytes = 0;
};

// Each function throws the error that has ended the helper, if one has.
class DrainProcess {
public:
    // `reports` are an ExecFollower's.
    DrainProcess(const DrainJob& job, qemu::Channel& channel, HelperSocket reports, HelperProcess::Parent parent);

    // Readable when check() has something to take.
    int fd() const { return socket_.fd(); }
    void check();
    void command_started(pid_t pid) const;
    void request_snapshot() const { socket_.send({.kind = HelperMessage::Kind::snapshot}); }
    // Waits for the file to be finished. `signal` is the one that killed the command, or 0.
    DrainOutcome command_ended(pid_t pid, int signal);

private:
    // False if no message came in time, or if the message is one that we wait for.
    bool take_message(int milliseconds);

    const Announce& announce_;
    DrainOutcome outcome_;
    std::optional<HelperProcess> helper_;
    HelperSocket socket_;  // closed before helper_ is waited for
};

}  // namespace cstrace::capture
