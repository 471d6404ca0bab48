#include "capture/coresight/collector.h"

namespace cstrace::capture {

TraceCollector::TraceCollector(EventSet& events, const TraceSetup& setup, tracefile::PerfWriter& writer, pid_t workload)
    : events_(events),
      setup_(setup),
      writer_(writer),
      recorder_(::getpid()),
      wants_every_process_(workload < 0),
      cpus_(*events.specs().back().cpus.rbegin() + 1) {
    for (const auto& [device, cpus] : setup.plan.cpus_by_sink()) {
        for (const int cpu : cpus) cpus_[cpu].sink = sinks_.size();
        sinks_.push_back({device, {cpus.begin(), cpus.end()}});
    }
    if (workload > 0) processes_.insert(workload);
}

void TraceCollector::scan(int number, const perf_event_header& header, Bytes body) {
    CpuState& cpu = cpus_[number];
    const tracefile::SampleId sample_id = sample_id_of(body);
    const auto now_runs = [&](pid_t tid) {
        cpu.running = sample_id.pid == recorder_ ? 0 : tid;
        cpu.was_busy |= cpu.running != 0;
        const bool is_wanted = cpu.running != 0 && (wants_every_process_ || processes_.contains(sample_id.pid));
        cpu.process = is_wanted ? sample_id.pid : 0;
        if (is_wanted) cpu.recent_processes.insert(sample_id.pid);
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
    case PERF_RECORD_LOST:
        cpu.was_busy = true;
        cpu.recent_processes.insert(-1);
        break;
    case PERF_RECORD_AUX: {
        const auto aux = load<AuxRecord>(body.data());
        scan_fragment(number, aux);
        if (!aux.has(PERF_AUX_FLAG_TRUNCATED) && !cpu.switched_out) cpu.copied_in_mid_run = sample_id;
        break;
    }
    default: break;
    }
}

void TraceCollector::scan_fragment(int number, const AuxRecord& aux) {
    CpuState& cpu = cpus_[number];
    Sink& sink = sinks_[cpu.sink];
    const uint64_t padding = aux.offset - std::min(aux.offset, cpu.announced_until);
    cpu.announced_until = aux.offset + aux.size;
    sink.delivered += padding + aux.size;
    sink.padding += padding;
    const bool truncated = aux.has(PERF_AUX_FLAG_TRUNCATED);
    sink.wrapped |= truncated || aux.has(PERF_AUX_FLAG_COLLISION);
    if (aux.size > 0 || truncated) (aux.size > 0 ? started_ : refused_).insert(number);
    // If not a byte is free, the next start fails with no record at all.
    const Ring& ring = events_.cpus().at(number).ring;
    if (truncated || cpu.announced_until + 1 >= ring.page().aux_tail + ring.trace_size()) stalled_.insert(number);
}

void TraceCollector::look_at(int number, EventSet::Cpu& cpu) {
    cpu.ring.take_records(cpu.records);
    const std::span<uint8_t> fresh = std::span(cpu.records).subspan(cpus_[number].scanned);
    if (fresh.empty()) return;
    cpus_[number].scanned += fresh.size();
    if (const auto smb = setup_.smb_sizes.find(number); smb != setup_.smb_sizes.end())
        flag_full_fragments(fresh, smb->second);
    for_each_record(fresh, [&](const perf_event_header& header, Bytes body) { scan(number, header, body); });
}

void TraceCollector::look() {
    for (auto& [number, cpu] : events_.cpus()) look_at(number, cpu);
}

void TraceCollector::save(int cpu, uint64_t from, uint64_t to) {
    if (from == to) return;
    set_aside_.push_back({{.cpu = cpu, .offset = from}, events_.cpus().at(cpu).ring.copy_trace(from, to)});
    bytes_set_aside_ += to - from;
}

void TraceCollector::set_aside(int number) {
    EventSet::Cpu& cpu = events_.cpus().at(number);
    const size_t before = cpu.records.size();
    look_at(number, cpu);
    bytes_set_aside_ += cpu.records.size() - before;
    if (cpu.ring.trace_size() == 0) return;
    const uint64_t head = cpu.ring.trace_head();
    save(number, cpu.ring.page().aux_tail, head);
    cpu.ring.free_trace(head);
}

void TraceCollector::discard_own_trace(int number) {
    EventSet::Cpu& cpu = events_.cpus().at(number);
    const uint64_t head = cpu.ring.trace_head();
    std::vector<uint8_t> fresh;
    cpu.ring.take_records(fresh);
    for_each_record(fresh, [&](const perf_event_header& header, Bytes body) {
        const bool is_aux = header.type == PERF_RECORD_AUX;
        if ((is_aux || header.type == PERF_RECORD_ITRACE_START) && sample_id_of(body).pid == recorder_) return;
        cpu.records.insert(cpu.records.end(), body.data() - sizeof header, body.data() + body.size());
        if (!is_aux) return;
        const auto aux = load<AuxRecord>(body.data());
        if (aux.offset >= cpu.ring.page().aux_tail && aux.offset < head)
            save(number, aux.offset, aux.offset + aux.size);
    });
    cpu.ring.free_trace(head);
    cpus_[number].announced_until = head;
    look_at(number, cpu);
}

void TraceCollector::write_records_of(int cpu) {
    std::vector<uint8_t>& records = events_.cpus().at(cpu).records;
    build_ids_.add_from(records);
    writer_.write_records(records);
    records.clear();
    cpus_[cpu].scanned = 0;
}

void TraceCollector::drain(bool whole_fragments) {
    look();
    for (const auto& [number, cpu] : events_.cpus()) write_records_of(number);
    for (const SavedTrace& saved : std::exchange(set_aside_, {})) writer_.write_trace(saved.position, saved.bytes);
    bytes_set_aside_ = 0;
    for (auto& [number, cpu] : events_.cpus()) {
        if (cpu.ring.trace_size() == 0) continue;
        const uint64_t tail = cpu.ring.page().aux_tail;
        const uint64_t head = whole_fragments ? cpus_[number].announced_until : cpu.ring.trace_head();
        if (head <= tail) continue;
        const auto [first, second] = cpu.ring.trace(tail, head);
        writer_.write_trace({.cpu = number, .offset = tail}, first, second);
        cpu.ring.free_trace(head);
    }
    writer_.finish_round();
    anonymous_code_.copy_if_due(writer_, wants_every_process_ ? nullptr : &processes_);
}

std::vector<tracefile::BuildId> TraceCollector::write_code() {
    anonymous_code_.write(writer_);
    return build_ids_.list();
}

// When a TRBE's ring fills, Linux 6.12 leaves the event active, so that enabling it alone would do nothing.
void TraceCollector::restart_after_losses() {
    for (const int cpu : std::exchange(stalled_, {})) {
        if (setup_.trbe_cpus.contains(cpu)) events_.disable(0, {cpu});
        ever_stalled_.insert(cpu);
    }
    if (!ever_stalled_.empty()) events_.enable(0, ever_stalled_);
}

void TraceCollector::flush(int cpu) {
    look();
    std::optional<tracefile::SampleId>& copied = cpus_[cpu].copied_in_mid_run;
    copied.reset();
    events_.restart_trace(cpu);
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

std::set<pid_t> TraceCollector::take_recent_processes(int number) {
    look_at(number, events_.cpus().at(number));
    CpuState& cpu = cpus_[number];
    return std::exchange(cpu.recent_processes, cpu.process != 0 ? std::set{cpu.process} : std::set<pid_t>());
}

topology::CpuSet TraceCollector::never_started() const {
    topology::CpuSet cpus = refused_;
    std::erase_if(cpus, [this](int cpu) { return started_.contains(cpu); });
    return cpus;
}

}  // namespace cstrace::capture
