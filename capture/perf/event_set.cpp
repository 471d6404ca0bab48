#include "capture/perf/event_set.h"

#include <sys/resource.h>

#include "base/text.h"
#include "capture/process/pause.h"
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
    case Kind::command: open_for(target.pid); break;
    case Kind::process: attach(target.pid); break;
    case Kind::this_thread: open_for(0); break;
    case Kind::everything: open_for(-1); break;
    }
}

// An event covers one thread and those that it starts later.
void EventSet::attach(pid_t pid) {
    if (specs_.front().trace_size == 0) {
        open_for_threads_as_they_come(pid);
    } else if (!open_for_unchanging_threads(pid)) {
        // A thread that started meanwhile may have inherited some events and not others, and trace must miss none.
        const std::unique_ptr<Pause> pause = hold_process(pid);
        if (!open_for_unchanging_threads(pid))
            fail("process {} keeps starting threads and cannot be paused; record it from its start, as a command", pid);
    }
    if (open_.empty()) fail("there is no process {}", pid);
}

// Leaves nothing open if a thread has started or ended meanwhile.
bool EventSet::open_for_unchanging_threads(pid_t pid) {
    const std::set<pid_t> threads = list_threads(pid);
    for (const pid_t tid : threads) open_unless_ended(tid);
    // /proc cuts a listing short when the thread that it has reached ends, so the count is compared too.
    const uint64_t count = parse_number(status_field(pid, "Threads")).value_or(0);
    if (count == threads.size() && list_threads(pid) == threads) return true;
    cpus_.clear();
    by_spec_.assign(specs_.size(), {});
    open_.clear();
    return false;
}

// Looks again until every thread has had events opened or, as a FORK record shows, has inherited them.
void EventSet::open_for_threads_as_they_come(pid_t pid) {
    const bool sees_forks = ring_size_ != 0 && specs_.back().attr.task;
    constexpr int most_passes = 100;
    std::set<pid_t> done;
    for (int pass = 0; pass < most_passes; ++pass) {
        const std::set<pid_t> threads = list_threads(pid);
        for (const auto& [number, cpu] : collect()) {
            for_each_record(cpu.records, [&](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_FORK) done.insert(load<pid_t>(&body[8]));
            });
        }
        const size_t known = done.size();
        for (const pid_t tid : threads) {
            if (done.insert(tid).second) open_unless_ended(tid);
        }
        if (done.size() == known || (!sees_forks && !open_.empty())) break;
    }
}

void EventSet::open_unless_ended(pid_t tid) {
    try {
        open_for(tid);
    } catch (const Refusal& refusal) {
        if (refusal.code != ESRCH) throw;
    }
}

void EventSet::open_for(pid_t tid) {
    for (size_t spec = 0; spec < specs_.size(); ++spec) {
        for (const int cpu : specs_[spec].cpus) open_one(spec, tid, cpu);
        if (specs_[spec].attr.task && target_.kind == EventTarget::Kind::everything) {
            for (const KernelEvent* event : by_spec_[spec]) event->enable();
        }
    }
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
