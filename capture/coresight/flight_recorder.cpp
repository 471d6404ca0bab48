// A flight recorder. The kernel overwrites the AUX rings, and trace reaches the file only on request and at the end.
#include <deque>

#include "base/text.h"
#include "capture/coresight/loops.h"

namespace cstrace::capture {
namespace {

class SnapshotLoop {
public:
    explicit SnapshotLoop(TraceRun& run) : run_(run) {}

    void record() {
        run_.control.watch(run_.events.fds());
        run_.begin();
        while (run_.control.wait(std::chrono::milliseconds(100))) {
            take_records();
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
        uint64_t end;  // in a snapshot, the kernel gives where the trace ends
        uint64_t size;
        uint64_t flags;
        tracefile::SampleId sample_id;
    };

    // The file must not grow with the length of the run, so only side-band goes straight to it.
    void take_records() {
        constexpr uint64_t most_starts = 10'000;
        for (auto& entry : run_.events.collect()) {
            std::vector<uint8_t>& records = entry.second.records;
            build_ids_.add_from(records);
            for_each_record(records, [&](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_AUX) {
                    remember(entry.first, {load<uint64_t>(body.data()), load<uint64_t>(&body[8]),
                                           load<uint64_t>(&body[16]), sample_id_of(body)});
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

    void remember(int cpu, const Fragment& newest) {
        const uint64_t ring_size = run_.setup.trace.trace_size;
        std::deque<Fragment>& held = held_[cpu];
        if (newest.size == 0) {
            if ((newest.flags & PERF_AUX_FLAG_TRUNCATED) == 0) return;
            // A start failed, and the kernel has disabled the event.
            if (run_.never_started.insert(cpu).second)
                run_.writer.write_aux(newest.end, 0, newest.flags, newest.sample_id);
            run_.events.enable(0);
            return;
        }
        held.push_back(newest);
        while (newest.end - held.front().end >= ring_size) {
            lost_until_ = std::max(lost_until_, held.front().sample_id.time);
            held.pop_front();
            forgot_ = true;
        }
        const uint64_t left = ring_size - (newest.end - held.front().end);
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
            if (held.empty()) continue;
            const uint64_t end = held.back().end;
            const uint64_t start = held.front().end - held.front().size;
            const auto [first, second] = run_.events.cpus().at(cpu).ring.trace(start, end);
            run_.writer.write_trace({.cpu = cpu, .offset = start}, first, second);
            for (const Fragment& one : held) run_.writer.write_aux(one.end, one.size, one.flags, one.sample_id);
            held.clear();
        }
        run_.writer.finish_round();
    }

    TraceRun& run_;
    BuildIds build_ids_;
    std::map<int, std::deque<Fragment>> held_;  // by CPU: what its ring still holds
    uint64_t lost_until_ = 0;                   // some trace from before this is gone
    uint64_t starts_ = 0;
    bool forgot_ = false;
};

}  // namespace

void record_snapshots(TraceRun& run) { SnapshotLoop(run).record(); }

}  // namespace cstrace::capture
