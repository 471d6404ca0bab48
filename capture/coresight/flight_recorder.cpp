// A flight recorder. The kernel overwrites the AUX rings, and trace reaches the file only on request, at a
// trigger or a crash, and at the end.
//
// The TRBE driver cannot be trusted to overwrite: it starts each fragment where the last one ended, unaligned, and
// under the workarounds for the Neoverse N2 it then warns and stops for good. So with a TRBE the rings are ordinary
// ones, and the newest trace is kept in our own memory.
#include <deque>

#include "capture/coresight/loops.h"
#include "capture/coresight/stopped_sinks.h"
#include "capture/process/procfs.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

class SnapshotLoop {
public:
    SnapshotLoop(TraceRun& run, const Snapshot& snapshot, SnapshotWatch& watch)
        : run_(run),
          watch_(watch),
          log_(snapshot, run.announce),
          can_race_(run.setup.can_race()),
          has_threads_(can_race_ && list_threads(run.workload).size() > 1) {}

    void record() {
        run_.control.watch(run_.events.fds());
        run_.control.watch(watch_.fds());
        const ScopedRealTime real_time;
        run_.begin();
        while (!is_over_ && run_.control.wait(std::chrono::milliseconds(can_race_ && has_threads_ ? 2 : 100))) {
            save_occasions();
            if (!is_over_ && run_.control.take_snapshot_request()) save_and_go_on(std::nullopt);
            if (is_over_) break;
            take_records();
            restart_stalled();
            for (const size_t sink : stopped_sinks_.suspects()) restart_sink(sink);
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
        for (const size_t sink : stopped_sinks_.suspects()) stopped_sinks_.restarted(sink);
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
        constexpr uint64_t most_starts = 10'000, most_switches = 10'000, most_threads = 10'000;
        std::vector<StoppedSinks::Event> uses;
        for (auto& entry : run_.events.collect()) {
            std::vector<uint8_t>& records = entry.second.records;
            build_ids_.add_from(records);
            for_each_record(records, [&](const perf_event_header& header, Bytes body) {
                if (can_race_) note_use_of_sink(entry.first, header, body, uses);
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
        stopped_sinks_.add(std::move(uses));
        if (thread_lost_until_.size() > most_threads) drop_fragments_before_holes();
        run_.writer.finish_round();
    }

    void note_use_of_sink(int cpu, const perf_event_header& header, Bytes body,
                          std::vector<StoppedSinks::Event>& uses) {
        using Kind = StoppedSinks::Event::Kind;
        const auto add = [&](Kind kind) {
            const tracefile::SampleId id = sample_id_of(body);
            if (run_.setup.plan.traced.contains(cpu)) uses.push_back({kind, id.time, sink_of(cpu), cpu, id.tid});
        };
        has_threads_ |= header.type == PERF_RECORD_FORK;
        if (header.type == PERF_RECORD_AUX && load<AuxRecord>(body.data()).size > 0) add(Kind::copy);
        if (header.type == PERF_RECORD_ITRACE_START) add(Kind::switch_in);
        if (header.type == PERF_RECORD_EXIT) add(Kind::switch_out);
        if (header.type == PERF_RECORD_SWITCH)
            add((header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0 ? Kind::switch_out : Kind::switch_in);
    }

    void restart_sink(size_t sink) {
        const topology::CpuSet cpus = run_.setup.plan.cpus_by_sink().at(sink);
        run_.events.disable(0, cpus);
        take_records();
        run_.events.enable(0, cpus);
        stopped_sinks_.restarted(sink);
        restarted_sinks_.insert(sink);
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
            const uint64_t hole = restarted_sinks_.erase(sink_of(cpu)) != 0 ? PERF_AUX_FLAG_PARTIAL : 0;
            remember(cpu, {end, aux.size, aux.flags | hole, sample_id,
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
            note_loss(cpu, held.front(), held.front().sample_id.time);
            held.pop_front();
        }
        const uint64_t left = most - (end - held.front().end);
        if (held.front().size > left) {
            held.front().size = left;
            note_loss(cpu, held.front(), held.front().sample_id.time - 1);
        }
    }

    void note_loss(int cpu, const Fragment& fragment, uint64_t until) {
        forgot_ = true;
        if (run_.setup.needs.cpu_wide) return;
        uint64_t& of_thread = thread_lost_until_[fragment.sample_id.tid];
        of_thread = std::max(of_thread, until);
        uint64_t& of_sink = sink_lost_until_[sink_of(cpu)];
        of_sink = std::max(of_sink, until);
    }

    size_t sink_of(int cpu) const { return run_.setup.plan.traced.at(cpu).sink; }

    // A quiet CPU's ring reaches further back than a busy one's, so a thread that ran on both would have a silent hole
    // in its path. A fragment of a shared sink can be any thread's.
    void drop_fragments_before_holes() {
        for (auto& [cpu, held] : held_) {
            const uint64_t of_sink = sink_lost_until_[sink_of(cpu)];
            std::erase_if(held, [&](const Fragment& old) {
                const auto of_thread = thread_lost_until_.find(old.sample_id.tid);
                return old.sample_id.time <= of_sink ||
                       (of_thread != thread_lost_until_.end() && old.sample_id.time <= of_thread->second);
            });
        }
        thread_lost_until_.clear();
    }

    // Or a reader would join each path to that of the snapshot before.
    void flag_first_fragments() {
        std::map<int, Fragment*> firsts;  // by thread, or by CPU if the events are CPU-wide
        for (auto& [cpu, held] : held_) {
            for (Fragment& one : held) {
                Fragment*& first = firsts[run_.setup.needs.cpu_wide ? cpu : one.sample_id.tid];
                if (first == nullptr || one.sample_id.time < first->sample_id.time) first = &one;
            }
        }
        for (const auto& [owner, first] : firsts) first->flags |= PERF_AUX_FLAG_PARTIAL;
    }

    // Leaves tracing off, and returns how much trace was saved.
    uint64_t save() {
        run_.events.disable(0);
        take_records();
        const uint64_t before = run_.writer.trace_bytes();
        drop_fragments_before_holes();
        if (before != 0) flag_first_fragments();
        for (auto& [cpu, held] : held_) {
            for (const Fragment& fragment : held) write(cpu, fragment);
            held.clear();
        }
        for (const auto& [cpu, switches] : std::exchange(switches_, {})) {
            for (const std::string& record : switches) run_.writer.write_records(as_bytes(record));
        }
        run_.writer.finish_round();
        return run_.writer.trace_bytes() - before;
    }

    void write(int cpu, const Fragment& fragment) {
        const uint64_t start = fragment.end - fragment.size;
        if (copies() && (fragment.flags & PERF_AUX_FLAG_TRUNCATED) != 0) {
            run_.end.losses.push_back({tracefile::GapCause::not_recorded, topology::cpus_text({cpu}),
                                       "The AUX buffer filled before the recorder could empty it."});
        }
        if (copies()) {
            run_.writer.write_trace({.cpu = cpu, .offset = start}, Bytes(fragment.copy).last(fragment.size));
        } else {
            const auto [first, second] = run_.events.cpus().at(cpu).ring.trace(start, fragment.end);
            run_.writer.write_trace({.cpu = cpu, .offset = start}, first, second);
        }
        // With PERF_AUX_FLAG_OVERWRITE, a record gives where its trace ends.
        run_.writer.write_aux(copies() ? start : fragment.end, fragment.size, fragment.flags, fragment.sample_id);
    }

    TraceRun& run_;
    SnapshotWatch& watch_;
    SnapshotLog log_;
    bool can_race_;
    bool has_threads_;
    StoppedSinks stopped_sinks_;
    std::set<size_t> restarted_sinks_;  // the next fragment of each follows a hole
    topology::CpuSet stalled_;
    BuildIds build_ids_;
    std::map<int, std::deque<Fragment>> held_;         // by CPU: what its ring still holds
    std::map<int, std::deque<std::string>> switches_;  // by CPU: its latest SWITCH records
    std::map<pid_t, uint64_t> thread_lost_until_;      // some of its trace from before this time is gone
    std::map<size_t, uint64_t> sink_lost_until_;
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
