// Watches for a trigger with hardware breakpoints, which need no privilege and change no code. A uprobe would run
// instructions out of place, and replace return addresses, and so spoil the very trace that it saves.
//
// To time a call takes a breakpoint on each return instruction too. If there are too many of those, or the function has
// tail calls, the breakpoints go where its callers resume, as each is first seen.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>

#include "capture/perf/event_set.h"
#include "capture/snapshot/open_calls.h"
#include "capture/snapshot/trigger_sites.h"

namespace cstrace::capture {

class Breakpoints {
public:
    struct Firing {
        pid_t tid = 0;
        Duration call_time{};
    };

    Breakpoints(const Trigger& trigger, const topology::CpuSet& cpus, size_t ring_size);

    // Where the samples arrive. One wakes a reader only if it may need an answer.
    EventSet& rings() { return rings_; }
    const TriggerFinder& finder() const { return finder_; }
    // These two throw if the function is there and cannot be watched. What is watched already is left alone.
    void arm(pid_t pid);
    void arm(pid_t pid, const std::string& path, uint64_t start, uint64_t size, uint64_t file_offset);
    void on_fork(pid_t pid, pid_t parent);
    // At an exec or an exit.
    void forget_process(pid_t pid) { processes_.erase(pid); }
    void forget_thread(pid_t tid) { threads_.erase(tid); }
    void on_lost_samples();

    static uint64_t time_of_sample(Bytes body);
    // Samples must come in time order.
    std::optional<Firing> on_sample(Bytes body);
    // How many calls, or samples of them, were missed and so not timed.
    uint64_t untimed() const { return untimed_; }

private:
    // The kernel's copies in a child are gone once the parent's descriptors are closed, so children share these.
    struct Breakpoint {
        enum class Role : uint8_t { entry, entry_of_many_exits, return_instruction, return_address };
        uint64_t address = 0;
        Role role = Role::entry;
        std::shared_ptr<EventSet> events;
    };
    using Process = std::list<Breakpoint>;  // the oldest first

    // False if the CPUs have no breakpoint left.
    bool add(pid_t pid, uint64_t address, Breakpoint::Role role);
    void watch_return_address(pid_t pid, uint64_t address);
    bool is_awaited(uint64_t return_address) const;

    TriggerFinder finder_;
    EventSet rings_;
    std::map<pid_t, Process> processes_;
    std::map<pid_t, OpenCalls> threads_;
    uint64_t untimed_ = 0;
};

}  // namespace cstrace::capture
