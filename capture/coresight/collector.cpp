#include "capture/coresight/collector.h"

namespace cstrace::capture {

TraceCollector::TraceCollector(EventSet& events, const topology::Plan& plan, tracefile::PerfWriter& writer,
                               pid_t workload)
    : events_(events), writer_(writer), recorder_(::getpid()), cpus_(*events.specs().back().cpus.rbegin() + 1) {
    for (const auto& [device, cpus] : plan.cpus_by_sink()) {
        for (const int cpu : cpus) cpus_[cpu].sink = sinks_.size();
        sinks_.push_back({device, {cpus.begin(), cpus.end()}});
    }
    if (workload > 0) processes_.insert(workload);
}

void TraceCollector::scan(int number, const perf_event_header& header, Bytes body) {
    CpuState& cpu = cpus_[number];
    const tracefile::SampleId sample_id = sample_id_of(body);
    const auto now_runs = [&](pid_t tid) {
        cpu.running = tid == recorder_ ? 0 : tid;
        cpu.was_busy |= cpu.running != 0;
    };
    switch (header.type) {
    case PERF_RECORD_ITRACE_START:
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        cpu.switched_out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
        now_runs(cpu.switched_out ? 0 : sample_id.tid);
        break;
    case PERF_RECORD_FORK: processes_.insert(load<pid_t>(body.data())); break;
    case PERF_RECORD_EXIT:
        if (sample_id.pid == sample_id.tid) processes_.erase(sample_id.pid);
        if (events_.specs().front().attr.inherit) now_runs(0);  // its events are gone, so no switch will follow
        cpu.copied_in_mid_run.reset();
        break;
    case PERF_RECORD_LOST: cpu.was_busy = true; break;
    case PERF_RECORD_AUX: {
        const auto size = load<uint64_t>(&body[8]);
        const bool truncated = (load<uint64_t>(&body[16]) & PERF_AUX_FLAG_TRUNCATED) != 0;
        sinks_[cpu.sink].delivered += size;
        sinks_[cpu.sink].wrapped |= truncated;
        saw_truncation_ |= truncated;
        if (size > 0 || truncated) (size > 0 ? started_ : refused_).insert(number);
        if (!truncated && !cpu.switched_out) cpu.copied_in_mid_run = sample_id;
        break;
    }
    default: break;
    }
}

void TraceCollector::look() {
    for (const auto& entry : events_.collect()) {
        const Bytes fresh = Bytes(entry.second.records).subspan(cpus_[entry.first].scanned);
        cpus_[entry.first].scanned += fresh.size();
        for_each_record(fresh, [&](const perf_event_header& header, Bytes body) { scan(entry.first, header, body); });
    }
}

void TraceCollector::write_records_of(int cpu) {
    std::vector<uint8_t>& records = events_.cpus().at(cpu).records;
    build_ids_.add_from(records);
    writer_.write_records(records);
    records.clear();
    cpus_[cpu].scanned = 0;
}

void TraceCollector::drain() {
    look();
    for (auto& [number, cpu] : events_.cpus()) {
        write_records_of(number);
        if (cpu.ring.trace_size() == 0) continue;
        const uint64_t tail = cpu.ring.page().aux_tail;
        const uint64_t head = cpu.ring.trace_head();
        const auto [first, second] = cpu.ring.trace(tail, head);
        writer_.write_trace({.cpu = number, .offset = tail}, first, second);
        cpu.ring.free_trace(head);
    }
    writer_.finish_round();
}

template <typename Action>
void TraceCollector::for_events_on(int cpu, Action action) const {
    for (const KernelEvent* event : events_.events(0)) {
        if (event->cpu() == cpu) action(*event);
    }
}

void TraceCollector::start(const Sink& sink) const {
    for (const int cpu : sink.cpus) for_events_on(cpu, [](const KernelEvent& event) { event.enable(); });
}

void TraceCollector::stop(const Sink& sink) const {
    for (const int cpu : sink.cpus) for_events_on(cpu, [](const KernelEvent& event) { event.disable(); });
}

// Setting a filter, even an empty one, makes the kernel stop and start the event within one interrupt.
void TraceCollector::flush(int cpu) {
    look();
    std::optional<tracefile::SampleId>& copied = cpus_[cpu].copied_in_mid_run;
    copied.reset();
    for_events_on(cpu, [this](const KernelEvent& event) { event.set_filter(events_.specs().front().filter); });
    look();
    if (!copied) return;
    // The kernel does not announce that start, and a reader needs it to know who is using the sink.
    write_records_of(cpu);
    writer_.write_itrace_start(*copied);
}

size_t TraceCollector::busy_cpus(const Sink& sink) {
    size_t busy = 0;
    for (const int number : sink.cpus) {
        CpuState& cpu = cpus_[number];
        busy += std::exchange(cpu.was_busy, cpu.running != 0) ? 1 : 0;
    }
    return busy;
}

topology::CpuSet TraceCollector::never_started() const {
    topology::CpuSet cpus = refused_;
    std::erase_if(cpus, [this](int cpu) { return started_.contains(cpu); });
    return cpus;
}

}  // namespace cstrace::capture
