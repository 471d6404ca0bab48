#include "capture/perf/event_set.h"

#include <sys/resource.h>

#include "capture/process/procfs.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

// Threads times CPUs soon passes the usual soft limit of 1024.
void allow_many_descriptors() {
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

EventSet::EventSet(std::vector<EventSpec> specs, EventTarget target, size_t ring_size)
    : specs_(std::move(specs)), target_(target), ring_size_(ring_size), by_spec_(specs_.size()) {
    using Kind = EventTarget::Kind;
    allow_many_descriptors();
    for (EventSpec& spec : specs_) {
        spec.attr.size = sizeof spec.attr;
        // A thread that starts while an event is being enabled can inherit it disabled, and so do all its own.
        spec.attr.disabled = target.kind != Kind::process || spec.trace_size != 0;
        spec.attr.inherit = target.kind == Kind::command || target.kind == Kind::process;
        spec.attr.enable_on_exec = target.kind == Kind::command;
    }
    switch (target.kind) {
    case Kind::command: open_for(target.pid, false); break;
    case Kind::process: attach(target.pid); break;
    case Kind::this_thread: open_for(0, false); break;
    case Kind::everything: open_for(-1, false); break;
    }
}

// An event covers one thread and those that it starts later, so look again until no thread is left without events.
void EventSet::attach(pid_t pid) {
    // The kernel refuses a second trace event on a thread, which is a surer sign of inheritance than a FORK record.
    const bool exclusive = specs_.front().trace_size != 0;
    const bool sees_forks = ring_size_ != 0 && specs_.back().attr.task;
    constexpr int most_passes = 100;
    std::set<pid_t> done;
    for (int pass = 0; pass < most_passes; ++pass) {
        const std::set<pid_t> threads = list_threads(pid);
        for (const auto& [number, cpu] : collect()) {
            for_each_record(cpu.records, [&](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_FORK && !exclusive) done.insert(load<pid_t>(&body[8]));
            });
        }
        bool look_again = false;
        for (const pid_t tid : threads) {
            if (!done.insert(tid).second) continue;
            try {
                look_again |= open_for(tid, exclusive && pass > 0);
            } catch (const Refusal& refusal) {
                if (refusal.code != ESRCH) throw;
                look_again = true;  // it may have started another thread before it ended
            }
        }
        if (!look_again || (!exclusive && !sees_forks && !open_.empty())) break;
    }
    if (open_.empty()) fail("there is no process {}", pid);
}

bool EventSet::open_for(pid_t tid, bool may_have_inherited) {
    const size_t before = open_.size();
    for (size_t spec = 0; spec < specs_.size(); ++spec) {
        const size_t first = by_spec_[spec].size();
        for (const int cpu : specs_[spec].cpus) {
            try {
                open_one(spec, tid, cpu);
            } catch (const Refusal& refusal) {
                if (!may_have_inherited || refusal.code != EBUSY) throw;
            }
        }
        if (may_have_inherited && open_.size() == before) return false;
        if (specs_[spec].attr.task && target_.kind == EventTarget::Kind::everything) {
            for (const KernelEvent* event : std::span(by_spec_[spec]).subspan(first)) event->enable();
        }
    }
    return true;
}

void EventSet::open_one(size_t index, pid_t tid, int cpu) {
    EventSpec& spec = specs_[index];
    perf_event_attr attr = spec.attr;
    if (spec.prepare) spec.prepare(attr, cpu, !cpus_.contains(cpu));
    try {
        open_.push_back(std::make_unique<KernelEvent>(attr, tid, cpu));
    } catch (const Refusal& refusal) {
        if (refusal.code != EINVAL || (!spec.attr.build_id && !spec.attr.remove_on_exec)) throw;
        spec.attr.build_id = spec.attr.remove_on_exec = 0;  // unknown before Linux 5.12 and 5.13
        return open_one(index, tid, cpu);
    }
    const KernelEvent& event = *open_.back();
    by_spec_[index].push_back(&event);
    if (const auto known = cpus_.find(cpu); known != cpus_.end()) {
        event.redirect_to(*open_[known->second.owner]);
    } else if (ring_size_ != 0) {
        Ring ring(event, ring_size_);
        if (spec.trace_size != 0) ring.map_trace(spec.trace_size, spec.overwrite);
        cpus_.emplace(cpu, Cpu{std::move(ring), open_.size() - 1});
    }
    if (!spec.filter.empty()) event.set_filter(spec.filter);
}

std::vector<uint64_t> EventSet::ids(size_t spec) const {
    std::vector<uint64_t> ids;
    for (const KernelEvent* event : events(spec)) ids.push_back(event->id());
    return ids;
}

std::vector<int> EventSet::fds() const {
    std::vector<int> fds;
    fds.reserve(open_.size());
    for (const auto& event : open_) fds.push_back(event->fd());
    return fds;
}

// The driver leaves thread IDs out of the trace if the task that its start interrupts is in a PID namespace. So
// CPU-wide trace is started from its own CPU, where that task is the recorder.
void EventSet::start_each(size_t spec, const topology::CpuSet& cpus,
                          const std::function<void(const KernelEvent&)>& start) const {
    std::optional<CpuVisit> visit;
    if (specs_[spec].trace_size != 0 && target_.kind == EventTarget::Kind::everything) visit.emplace();
    for (const KernelEvent* event : events(spec)) {
        if (!cpus.contains(event->cpu())) continue;
        if (visit) visit->move_to(event->cpu());
        start(*event);
    }
}

void EventSet::enable(size_t spec, const topology::CpuSet& cpus) const { start_each(spec, cpus, &KernelEvent::enable); }

void EventSet::disable(size_t spec, const topology::CpuSet& cpus) const {
    for (const KernelEvent* event : events(spec)) {
        if (cpus.contains(event->cpu())) event->disable();
    }
}

// That is a side effect of setting a filter, even an empty one.
void EventSet::restart_trace(int cpu) const {
    start_each(0, {cpu}, [this](const KernelEvent& event) { event.set_filter(specs_.front().filter); });
}

std::map<int, EventSet::Cpu>& EventSet::collect() {
    for (auto& [number, cpu] : cpus_) cpu.ring.take_records(cpu.records);
    return cpus_;
}

}  // namespace cstrace::capture
