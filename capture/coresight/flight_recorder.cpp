// A flight recorder. The kernel overwrites the AUX rings, and trace reaches the file only on request, at a
// trigger or a crash, and at the end.
//
// The TRBE driver cannot be trusted to overwrite: it starts each fragment where the last one ended, unaligned, and
// under the workarounds for the Neoverse N2 it then warns and stops for good. So with a TRBE the rings are ordinary
// ones, and the newest trace is kept in our own memory.
#include <deque>

#include "capture/coresight/loops.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

class SnapshotLoop {
public:
    SnapshotLoop(TraceRun& run, const Snapshot& snapshot, SnapshotWatch& watch)
        : run_(run), watch_(watch), log_(snapshot, run.announce) {}

    void record() {
        run_.control.watch(run_.events.fds());
        run_.control.watch(watch_.fds());
        const ScopedRealTime real_time;
        run_.begin();
        while (!is_over_ && run_.control.wait(std::chrono::milliseconds(100))) {
            save_occasions();
            if (!is_over_ && run_.control.take_snapshot_request()) save_and_go_on(std::nullopt);
            if (is_over_) break;
            take_records();
            restart_stalled();
        }
        if (!is_over_) save_end();
        for (const std::string& caveat : watch_.caveats()) log_.note(caveat);
        describe_file();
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

    void save_occasions() {
        while (const std::optional<SnapshotWatch::Occasion> occasion = is_over_ ? std::nullopt : watch_.next()) {
            if (occasion->crashed == 0 || log_.has_room_for_crash()) {
                save_and_go_on(occasion);
            } else {
                log_.note_unsaved_crash(watch_.describe(*occasion));
            }
        }
    }

    void save_and_go_on(const std::optional<SnapshotWatch::Occasion>& occasion) {
        const uint64_t bytes = save();
        log_.saved(bytes, occasion ? watch_.describe(*occasion) : "");
        is_over_ = has_ended_ || (occasion && occasion->crashed == run_.workload);
        if (is_over_) return;
        run_.end.losses.push_back({tracefile::GapCause::not_recorded, "snapshot",
                                   log_.is_full() ? "The recording ended with the last snapshot."
                                                  : "Tracing was off while a snapshot was saved."});
        is_over_ = log_.is_full();
        if (is_over_) return;
        if (run_.output.has_part_for_each_snapshot()) {
            describe_file();
            run_.finish_file();
            run_.output.next_part();
            starts_ = 0;
        }
        watch_.skip_firings();
        forgot_ = true;
        run_.events.enable(0);
    }

    void save_end() {
        has_ended_ = true;
        run_.events.disable(0);
        watch_.command_ended(run_.control.fatal_signal());
        save_occasions();
        if (is_over_ || !log_.wants_end()) return;
        log_.note_end();
        save();
    }

    void describe_file() {
        if (forgot_) {
            run_.end.losses.push_back(
                {tracefile::GapCause::wrapped, "snapshot", "A snapshot keeps only the newest trace."});
        }
        run_.end.build_ids = build_ids_.list();
        run_.end.notes = log_.take_notes();
    }

    // The file must not grow with the length of the run, so only side-band goes straight to it.
    void take_records() {
        constexpr uint64_t most_starts = 10'000, most_switches = 10'000;
        for (auto& entry : run_.events.collect()) {
            std::vector<uint8_t>& records = entry.second.records;
            build_ids_.add_from(records);
            for_each_record(records, [&](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_AUX) {
                    take_fragment(entry.first, load<AuxRecord>(body.data()), sample_id_of(body));
                } else if (header.type == PERF_RECORD_SWITCH) {
                    std::deque<std::string>& switches = switches_[entry.first];
                    switches.emplace_back(as_text({body.data() - sizeof header, header.size}));
                    if (switches.size() > most_switches) switches.pop_front();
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
            const uint64_t wanted = std::min(aux.size, run_.setup.snapshot_size);
            remember(cpu, {end, aux.size, aux.flags, sample_id,
                           copies() ? ring.copy_trace(end - wanted, end) : std::vector<uint8_t>()});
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
        const uint64_t most = run_.setup.snapshot_size;
        std::deque<Fragment>& held = held_[cpu];
        if (fragment.size == 0 && !held.empty() && held.back().size == 0) return;
        const uint64_t end = held.emplace_back(std::move(fragment)).end;
        while (end - held.front().end >= most) {
            lost_until_ = std::max(lost_until_, held.front().sample_id.time);
            held.pop_front();
            forgot_ = true;
        }
        const uint64_t left = most - (end - held.front().end);
        if (held.front().size > left) {
            held.front().size = left;
            lost_until_ = std::max(lost_until_, held.front().sample_id.time - 1);
            forgot_ = true;
        }
    }

    // Leaves tracing off, and returns how much trace was saved.
    uint64_t save() {
        run_.events.disable(0);
        take_records();
        const uint64_t before = run_.writer.trace_bytes();
        Fragment* first = nullptr;
        for (auto& [cpu, held] : held_) {
            // A quiet CPU's ring reaches further back than a busy one's, and the path would have silent holes.
            std::erase_if(held, [this](const Fragment& old) { return old.sample_id.time <= lost_until_; });
            if (!held.empty() && (first == nullptr || held.front().sample_id.time < first->sample_id.time))
                first = &held.front();
        }
        // Or a reader would join the path to that of the snapshot before.
        if (first != nullptr && before != 0) first->flags |= PERF_AUX_FLAG_PARTIAL;
        for (auto& [cpu, held] : held_) {
            if (!held.empty()) write(cpu, held);
            held.clear();
        }
        for (const auto& [cpu, switches] : std::exchange(switches_, {})) {
            for (const std::string& record : switches) run_.writer.write_records(as_bytes(record));
        }
        run_.writer.finish_round();
        return run_.writer.trace_bytes() - before;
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
    SnapshotWatch& watch_;
    SnapshotLog log_;
    topology::CpuSet stalled_;
    BuildIds build_ids_;
    std::map<int, std::deque<Fragment>> held_;         // by CPU: what its ring still holds
    std::map<int, std::deque<std::string>> switches_;  // by CPU: its latest SWITCH records
    uint64_t lost_until_ = 0;                          // some trace from before this is gone
    uint64_t starts_ = 0;
    bool forgot_ = false;
    bool has_ended_ = false;  // the run
    bool is_over_ = false;    // the recording
};

}  // namespace

void record_snapshots(TraceRun& run, const Snapshot& snapshot, SnapshotWatch& watch) {
    SnapshotLoop(run, snapshot, watch).record();
}

}  // namespace cstrace::capture
