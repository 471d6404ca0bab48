#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/emulator/command.h"
#include "capture/emulator/plugin/channel.h"
#include "capture/recording.h"
#include "etm/formatter.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// Moves what the plugin's threads post into the file, and finishes the trace of those that die without posting it.
class EmulatorDrain {
public:
    EmulatorDrain(qemu::Channel& channel, tracefile::PerfWriter& writer, const EmulatorCommand& command,
                  RecordResult& result);

    // Whether the program has begun to run.
    bool has_started() const { return started_; }
    void take_messages();
    // Frees the slots of processes that have died, but for `except`.
    void reap(int32_t except);
    // The recording is over: `program` has ended, by `signal` if that is not 0.
    void finish(int32_t program, int signal);

private:
    struct Thread {
        int32_t pid = 0;
        int32_t tid = 0;
        std::string name;  // the host's name for it
    };

    void take_message(size_t index);
    void on_started(size_t index, const qemu::Message& message);
    void on_mapping(const Thread& thread, const qemu::Message& message, const std::string& path);
    void write_fragment(const Thread& thread, Bytes packets, uint64_t time);
    void write_open_fragment(size_t index);
    void finish_process(int32_t pid, bool known_to_have_crashed);
    bool finish_packets(qemu::Slot& slot, bool crashed);
    void release(size_t index);
    void add_gap(std::string what, std::string why, uint64_t count = 1);

    qemu::Channel& channel_;
    tracefile::PerfWriter& writer_;
    const EmulatorCommand& command_;
    RecordResult& result_;
    std::map<size_t, Thread> threads_;  // by slot
    std::string qemu_name_;             // what the host calls a thread that the program has not named
    etm::Formatter formatter_;
    std::vector<uint8_t> frames_;
    bool started_ = false;
};

}  // namespace cstrace::capture
