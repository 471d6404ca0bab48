#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "capture/perf/kernel_event.h"
#include "topology/cpu_list.h"

namespace cstrace::capture {

struct EventSpec {
    std::string name;
    perf_event_attr attr{};  // the set fills in `size`, `disabled`, `inherit` and `enable_on_exec`
    topology::CpuSet cpus;
    std::string filter;

    // For the event that owns the AUX rings, which must be the first.
    size_t trace_size = 0;
    bool overwrite = false;
    // Called for each CPU just before its event is opened, to choose that CPU's sink.
    std::function<void(perf_event_attr&, int cpu, bool maps_trace)> prepare;
};

struct EventTarget {
    enum class Kind : uint8_t {
        command,  // a Workload that has not started: its exec enables the events, and children inherit them
        process,  // all threads of a running process, and their future children
        this_thread,
        everything,
    };
    Kind kind = Kind::everything;
    pid_t pid = -1;
};

// Several events on several CPUs for one target, with one Ring for each CPU. Throws Refusal.
//
// Events start disabled, but for those of a running process other than trace, and side-band (attr.task) that has no
// exec to wait for. Put side-band last: while attaching, its FORK records tell which new threads have inherited the
// rest. The thread that makes the set owns the sinks, so it must outlive it.
class EventSet {
public:
    struct Cpu {
        Ring ring;
        size_t owner;                  // index of the ring's event among all that are open
        std::vector<uint8_t> records;  // taken from the ring, for the caller to use and clear
    };

    // With a `ring_size` of 0 there are no rings, as for events that only count.
    EventSet(std::vector<EventSpec> specs, EventTarget target, size_t ring_size);

    // With attr as it was given to the kernel.
    const std::vector<EventSpec>& specs() const { return specs_; }
    // Those opened for specs()[spec].
    const std::vector<const KernelEvent*>& events(size_t spec) const { return by_spec_[spec]; }
    std::vector<uint64_t> ids(size_t spec) const;
    const KernelEvent& owner_of_ring(int cpu) const { return *open_[cpus_.at(cpu).owner]; }
    // For RunControl::watch().
    std::vector<int> fds() const;

    void enable(size_t spec) const { enable(spec, specs_[spec].cpus); }
    void enable(size_t spec, const topology::CpuSet& cpus) const;
    void disable(size_t spec) const { disable(spec, specs_[spec].cpus); }
    void disable(size_t spec, const topology::CpuSet& cpus) const;
    // Has the kernel stop and start a CPU's trace events within one interrupt.
    void restart_trace(int cpu) const;

    // Moves what waits in each ring to the end of that CPU's `records`.
    std::map<int, Cpu>& collect();
    std::map<int, Cpu>& cpus() { return cpus_; }

private:
    void start_each(size_t spec, const topology::CpuSet& cpus,
                    const std::function<void(const KernelEvent&)>& start) const;
    void attach(pid_t pid);
    bool open_for_unchanging_threads(pid_t pid);
    void open_for_threads_as_they_come(pid_t pid);
    void open_unless_ended(pid_t tid);
    void open_for(pid_t tid);
    void open_one(size_t index, pid_t tid, int cpu);

    std::vector<EventSpec> specs_;
    EventTarget target_;
    size_t ring_size_;
    std::vector<std::unique_ptr<KernelEvent>> open_;
    std::vector<std::vector<const KernelEvent*>> by_spec_;
    std::map<int, Cpu> cpus_;
};

}  // namespace cstrace::capture
