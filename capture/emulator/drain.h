#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/emulator/condition_totals.h"
#include "capture/emulator/fragment_store.h"
#include "capture/emulator/generated_code.h"
#include "capture/emulator/plugin/channel.h"
#include "capture/recording.h"
#include "capture/snapshot/trigger_sites.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

// Moves what the plugin's threads post into the file, and finishes the trace of those that die without posting it.
// Any number of programs can share the channel.
class EmulatorDrain {
public:
    EmulatorDrain(const RecordRequest& request, qemu::Channel& channel, tracefile::PerfWriter& writer);

    // Every AArch64 program that a traced one execs is put under QEMU too, so an exec is no gap.
    void follow_exec() { why_exec_is_lost_.clear(); }
    void explain_lost_exec(std::string why) { why_exec_is_lost_ = std::move(why); }
    // `listener` gets the path of a file whose code is about to run, while the thread waits.
    void on_file_mapped(std::function<void(const std::string&)> listener) { on_file_mapped_ = std::move(listener); }

    // For a flight recorder. `listener` gets the words for each crash, and each firing of the trigger.
    void on_occasion(std::function<void(const std::string&, bool is_crash)> listener) {
        on_occasion_ = std::move(listener);
    }

    // Whether any program has begun to run.
    bool has_started() const { return started_; }
    void take_messages();
    // `signal` is the one that killed the process, or 0. It need not have been a traced one.
    void process_ended(int32_t pid, int signal);
    // Looks for traced processes that have died, but for `except`.
    void reap(int32_t except);
    // The recording is over, and whatever still runs is a gap.
    void finish();
    // Saves what the flight recorder holds, and the threads' open fragments. Returns how much that was.
    uint64_t save_snapshot();

    // Since the last end_file().
    tracefile::GapCounts& gaps() { return gaps_; }
    // Writes the generated code, and returns the gaps, the conditions and the vdso. It refers to this drain's memory.
    tracefile::RecordingEnd end_file();
    // No fragment that is still to come is dated before this.
    uint64_t oldest_trace() const;
    // Empty unless there is a trigger that could not be watched.
    std::string why_unarmed() const;

private:
    struct Thread {
        int32_t pid = 0;
        int32_t tid = 0;
        std::string name;  // the host's name for it
        std::string program;
        uint64_t last_time = 0;                               // of its start or its last fragment
        std::array<size_t, 2> saved{};                        // how much of each of its buffers a snapshot has taken
        std::vector<qemu::ConditionTable::Entry> conditions;  // of the open fragment, if the recording is in parts
    };

    void take_thread_messages();
    void take_message(size_t index);
    void on_program_started(size_t index, uint64_t time);
    void on_thread_started(size_t index, const qemu::Message& message);
    void on_mapping(size_t index, const qemu::Message& message, const std::string& path);
    void on_fragment(size_t index, const qemu::Message& message, const std::string& name);
    void take_conditions(size_t index);
    void write_fragment(size_t index, size_t buffer, uint64_t time, bool is_latest = false);
    void write_open_fragment(size_t index, uint64_t latest_time, bool is_latest = false);
    void finish_process(int32_t pid, bool known_to_have_crashed, uint64_t latest_time = UINT64_MAX);
    bool finish_packets(qemu::Slot& slot, bool crashed);
    void read_tables(size_t index);
    void release(size_t index);
    void add_plugin_gaps();
    void add_gap(std::string what, std::string why, uint64_t count = 1);

    qemu::Channel& channel_;
    tracefile::PerfWriter& writer_;
    tracefile::GapCounts gaps_;
    std::string why_exec_is_lost_ = "exec was not followed; record that program by itself";  // empty if it is
    std::function<void(const std::string&)> on_file_mapped_;
    std::function<void(const std::string&, bool)> on_occasion_;
    std::optional<TriggerFinder> trigger_;

    std::map<size_t, Thread> threads_;  // by slot
    std::string qemu_name_;             // what the host calls a thread that the program has not named
    GeneratedCodeStore generated_;
    ConditionTotals conditions_;
    std::optional<qemu::VdsoImage> vdso_;
    FragmentStore fragments_;
    bool started_ = false;
};

}  // namespace cstrace::capture
