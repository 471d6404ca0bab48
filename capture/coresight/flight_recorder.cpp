// A flight recorder. The kernel overwrites the AUX rings, and trace reaches the file only on request and at the end.
//
// The TRBE driver cannot be trusted to overwrite: it starts each fragment where the last one ended, unaligned, and
// under the workarounds for the Neoverse N2 it then warns and stops for good. So with a TRBE the rings are ordinary
// ones, and the newest trace is kept in our own memory.
#include <deque>

#include "base/text.h"
#include "capture/coresight/loops.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

class SnapshotLoop {
public:
    explicit SnapshotLoop(TraceRun& run) : run_(run) {}

    void record() {
        run_.control.watch(run_.events.fds());
        std::optional<ScopedRealTime> real_time;
        if (copies()) real_time.emplace();
        run_.begin();
        while (run_.control.wait(std::chrono::milliseconds(100))) {
            take_records();
            restart_stalled();
            if (!run_.control.take_snapshot_request()) continue;
            const uint64_t before = run_.writer.trace_bytes();
            save();
            run_.events.enable(0);
            run_.end.losses.push_back(
                {tracefile::GapCause::not_recorded, "snapshot", "Tracing was off while a snapshot was saved."});
            run_.announce(fmt::format("saved a snapshot of {}", size_text(run_.writer.trace_bytes() - before)));
        }
        save();
        if (forgot_) {
            run_.end.losses.push_back(
                {tracefile::GapCause::wrapped, "snapshot", "A snapshot keeps only the newest trace."});
        }
        run_.end.build_ids = build_ids_.list();
    }

private:
    struct Fragment {
        uint64_t end;  // in the AUX ring, unwrapped
        uint64_t size;
        uint64_t flags;
        tracefile::SampleId sample_id;
        std::vector<uint8_t> copy;  // if copies(); the fragment is its last `size` bytes
    };

    bool copies() const { return !run_.setup.trace.overwrite; }

    // The file must not grow with the length of the run, so only side-band goes straight to it.
    void take_records() {
        constexpr uint64_t most_starts = 10'000;
        for (auto& entry : run_.events.collect()) {
            std::vector<uint8_t>& records = entry.second.records;
            build_ids_.add_from(records);
            for_each_record(records, [&](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_AUX) {
                    take_fragment(entry.first, load<AuxRecord>(body.data()), sample_id_of(body));
                } else if (header.type == PERF_RECORD_ITRACE_START && ++starts_ > most_starts) {
                    forgot_ = true;
                } else {
                    run_.writer.write_records({body.data() - sizeof header, header.size});
                }
            });
            records.clear();
        }
        run_.writer.finish_round();
    }

    void take_fragment(int cpu, const AuxRecord& aux, const tracefile::SampleId& sample_id) {
        Ring& ring = run_.events.cpus().at(cpu).ring;
        const uint64_t end = aux.offset + (copies() ? aux.size : 0);
        const bool truncated = aux.has(PERF_AUX_FLAG_TRUNCATED);
        if (truncated || (copies() && end + 1 >= ring.page().aux_tail + ring.trace_size())) stalled_.insert(cpu);
        if (truncated && aux.size == 0 && !held_.contains(cpu)) {
            if (run_.never_started.insert(cpu).second) run_.writer.write_aux(end, 0, aux.flags, sample_id);
        } else if (aux.size > 0 || truncated) {
            remember(cpu, {end, aux.size, aux.flags, sample_id,
                           copies() ? ring.copy_trace(aux.offset, end) : std::vector<uint8_t>()});
        }
        if (copies()) ring.free_trace(end);
    }

    // The kernel disables an event whose start fails or whose ring is full.
    void restart_stalled() {
        if (stalled_.empty()) return;
        run_.events.disable(0, stalled_);
        run_.events.enable(0, std::exchange(stalled_, {}));
    }

    void remember(int cpu, Fragment fragment) {
        const uint64_t ring_size = run_.setup.trace.trace_size;
        std::deque<Fragment>& held = held_[cpu];
        if (fragment.size == 0 && !held.empty() && held.back().size == 0) return;
        const uint64_t end = held.emplace_back(std::move(fragment)).end;
        while (end - held.front().end >= ring_size) {
            lost_until_ = std::max(lost_until_, held.front().sample_id.time);
            held.pop_front();
            forgot_ = true;
        }
        const uint64_t left = ring_size - (end - held.front().end);
        if (held.front().size > left) {
            held.front().size = left;
            lost_until_ = std::max(lost_until_, held.front().sample_id.time - 1);
            forgot_ = true;
        }
    }

    void save() {
        run_.events.disable(0);
        take_records();
        for (auto& [cpu, held] : held_) {
            // A quiet CPU's ring reaches further back than a busy one's, and the path would have silent holes.
            std::erase_if(held, [this](const Fragment& old) { return old.sample_id.time <= lost_until_; });
            if (!held.empty()) write(cpu, held);
            held.clear();
        }
        run_.writer.finish_round();
    }

    void write(int cpu, const std::deque<Fragment>& held) {
        if (!copies()) {
            const uint64_t start = held.front().end - held.front().size;
            const auto [first, second] = run_.events.cpus().at(cpu).ring.trace(start, held.back().end);
            run_.writer.write_trace({.cpu = cpu, .offset = start}, first, second);
        }
        for (const Fragment& one : held) {
            const uint64_t start = one.end - one.size;
            if (copies() && (one.flags & PERF_AUX_FLAG_TRUNCATED) != 0) {
                run_.end.losses.push_back({tracefile::GapCause::not_recorded, topology::cpus_text({cpu}),
                                           "The AUX buffer filled before the recorder could empty it."});
            }
            if (copies()) run_.writer.write_trace({.cpu = cpu, .offset = start}, Bytes(one.copy).last(one.size));
            // With PERF_AUX_FLAG_OVERWRITE, a record gives where its trace ends.
            run_.writer.write_aux(copies() ? start : one.end, one.size, one.flags, one.sample_id);
        }
    }

    TraceRun& run_;
    topology::CpuSet stalled_;
    BuildIds build_ids_;
    std::map<int, std::deque<Fragment>> held_;  // by CPU: what its ring still holds
    uint64_t lost_until_ = 0;                   // some trace from before this is gone
    uint64_t starts_ = 0;
    bool forgot_ = false;
};

}  // namespace

void record_snapshots(TraceRun& run) { SnapshotLoop(run).record(); }

}  // namespace cstrace::capture
