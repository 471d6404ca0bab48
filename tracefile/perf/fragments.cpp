#include "tracefile/perf/fragments.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/page_releaser.h"
#include "etm/sink_bytes.h"
#include "tracefile/perf/aux_rings.h"
#include "tracefile/perf/driver_races.h"

namespace cstrace::tracefile {
namespace {

Gap race_gap(DriverRace race, const std::string& sink) {
    return {GapCause::driver_race, sink,
            race == DriverRace::discarded ? "CPUs stopped together, and none of them copied the sink out."
            : race == DriverRace::joined
                ? "A CPU started while another was copying the sink out."
                : "Threads shared the sink, and the file does not show whether they stopped or started together."};
}

class FragmentBuilder {
public:
    FragmentBuilder(const OrderedRecords& records, const SinkMap& sinks, const Session& session, const MappedFile& file,
                    Trace& trace)
        : records_(records),
          sinks_(sinks),
          session_(session),
          trace_(trace),
          rings_(records),
          pages_(file),
          last_copies_(sinks.size()) {}

    void run() {
        find_order_and_threads();
        if (session_.pauses) find_pauses();
        const std::vector<SinkUse> uses = find_races();
        for (size_t i = 0; i < records_.trace_records.size(); ++i) {
            const TraceRecord& record = records_.trace_records[i];
            const SinkUse use = uses.empty() ? SinkUse() : uses[i];
            if (record.kind == TraceRecord::Kind::start) latest_start_ = record.position;
            if (record.kind == TraceRecord::Kind::aux) add_aux_record(record, use);
            if (use.race != DriverRace::none) {
                const SinkMap::Sink& sink = sinks_[sinks_.index_of(record.cpu)];
                trace_.fragments.push_back({.route = sink.route,
                                            .begin = record.position,
                                            .end = record.position,
                                            .lost_before = race_gap(use.race, sink.name)});
            }
        }
        for (const AuxtraceRecord& auxtrace : rings_.unclaimed()) add_unclaimed(auxtrace);
    }

private:
    struct LastCopy {
        Bytes data;
        SinkUsers users = SinkUsers::unknown;
    };

    void find_order_and_threads() {
        std::set<int32_t> cpus;
        std::set<int32_t> threads;
        for (const TraceRecord& record : records_.trace_records) {
            if (record.kind != TraceRecord::Kind::start && record.kind != TraceRecord::Kind::aux) continue;
            if (cpus.empty() && record.kind == TraceRecord::Kind::start && records_.lost_records == 0)
                first_start_ = record.position;
            cpus.insert(record.cpu);
            threads.insert(record.tid);
        }
        // Without times, the order of the file is that of events only within one ring.
        ordered_ = records_.order == RecordOrder::by_time || trace_.origin.emulated ||
                   (rings_.per_thread() ? threads : cpus).size() <= 1;
        const auto is_fork = [](const SideBand& record) { return std::holds_alternative<Fork>(record); };
        one_thread_ = !session_.is_cpu_wide() && threads.size() == 1 && records_.lost_records == 0 &&
                      std::ranges::none_of(records_.side_band, is_fork);
    }

    // In each pause, the recorder copies the rings in the order of their CPUs.
    void find_pauses() {
        uint32_t pauses = 0;
        int32_t last_cpu = -1;
        for (const AuxtraceRecord& copy : records_.auxtraces) {
            if (copy.cpu <= std::exchange(last_cpu, copy.cpu)) ++pauses;
            pauses_[{copy.cpu, copy.offset + copy.data.size()}] = pauses;
        }
    }

    std::vector<SinkUse> find_races() {
        if (session_.is_cpu_wide() || trace_.origin.emulated) return {};
        if (ordered_ && !rings_.per_thread()) {
            return find_driver_races(records_, sinks_, session_, trace_.origin);
        }
        for (const size_t sink : sinks_shared_by_threads(records_, sinks_)) {
            trace_.losses.push_back(race_gap(DriverRace::possible, sinks_[sink].name));
        }
        return {};
    }

    void add_aux_record(const TraceRecord& record, const SinkUse& use) {
        const AuxRecord& aux = records_.aux_records[record.index];
        const size_t sink_index = sinks_.index_of(record.cpu);
        const SinkMap::Sink& sink = sinks_[sink_index];
        const int32_t ring = rings_.ring_of(record);
        const AuxRings::Claim& claim = rings_.claim_of(record);

        Fragment fragment{.data = claim.data, .route = sink.route, .end = records_.side_band.size()};
        // Where an UltraSoc SMB holds more than the AUX ring takes, its driver cuts the start off in mid-frame.
        if (!sink.raw && (claim.lacks_start || claim.lacks_end || aux.has(PERF_AUX_FLAG_TRUNCATED)))
            keep_whole_frames(fragment.data, claim);
        if (ordered_) {
            size_t& bound = start_bound(sink_index, ring);
            fragment.begin = trace_.origin.emulated ? latest_start_ : bound;
            fragment.end = record.position;
            if (aux.size > 0) bound = record.position;
        }
        if (rings_.per_thread() && ring > 0) {
            fragment.tid = ring;
        } else if (record.tid > 0 &&
                   (one_thread_ || (use.users == SinkUsers::own_thread && records_.lost_records == 0))) {
            fragment.tid = record.tid;
        }
        if (const auto copy = pauses_.upper_bound({record.cpu, aux.offset}); copy != pauses_.end())
            fragment.pauses = copy->second;
        mark_losses(fragment, aux, claim, sink);
        if (aux.size > 0) drop_if_repeated(fragment, last_copies_[sink_index], use.users, sink);
        if (!fragment.data.empty() || fragment.lost_before || fragment.lost_after) {
            trace_.fragments.push_back(std::move(fragment));
        }
    }

    // The side-band position before which no trace now in the sink can have been made: that of the last copy, which
    // emptied the sink. Where the file does not tell which CPUs share a sink, the ring's own last copy is still a
    // bound.
    size_t& start_bound(size_t sink, int32_t ring) {
        const bool by_sink = sinks_[sink].certain && !rings_.per_thread();
        return by_sink ? sink_bounds_.try_emplace(sink, first_start_).first->second
                       : ring_bounds_.try_emplace(ring, first_start_).first->second;
    }

    static void keep_whole_frames(Bytes& data, const AuxRings::Claim& claim) {
        const size_t whole = data.size() - data.size() % etm::frame_size;
        data = claim.lacks_end ? data.first(whole) : data.last(whole);
    }

    void mark_losses(Fragment& fragment, const AuxRecord& aux, const AuxRings::Claim& claim,
                     const SinkMap::Sink& sink) {
        const auto wrapped = [&sink](std::string_view how) {
            return Gap{GapCause::wrapped, sink.name, std::string(how)};
        };
        const Gap absent = session_.is_snapshot() ? wrapped("A snapshot keeps only the newest trace.")
                                                  : Gap{GapCause::lost_records, sink.name,
                                                        "The kernel delivered trace that the recorder did not store."};
        if (claim.lacks_start) fragment.lost_before = absent;
        if (claim.lacks_end) fragment.lost_after = absent;

        const bool truncated = aux.has(PERF_AUX_FLAG_TRUNCATED);
        // A TRBE that has been tracing finds no room at its next start, and reports that in the same way.
        const bool ring_was_full = sink.raw && aux.offset > 0;
        if (truncated && aux.size == 0 && !ring_was_full) {
            fragment.lost_before = {GapCause::not_recorded, sink.name, "The kernel could not start tracing."};
        } else if (truncated && sink.raw) {
            fragment.lost_after = wrapped("The AUX buffer was full, so tracing stopped.");
        } else if (truncated || aux.has(PERF_AUX_FLAG_PARTIAL) ||
                   (!sink.raw && etm::starts_with_barrier(fragment.data))) {
            const bool is_dump =
                std::ranges::count(trace_.origin.facts, std::pair<std::string, std::string>("session", "sysfs")) != 0;
            fragment.lost_before =
                wrapped(is_dump ? sysfs_wrap_explanation
                                : "The sink or the AUX buffer filled, and only the newest trace was kept.");
        }
        if (aux.has(PERF_AUX_FLAG_COLLISION))
            fragment.lost_after = wrapped("Trace was dropped while the sink changed buffers.");
        pages_.touched(fragment.data.first(std::min(fragment.data.size(), etm::frame_size)));
    }

    // A loop that sleeps really does give equal fragments, so only a repeat of a contended copy is dropped. Even then,
    // a fragment that holds little more than a synchronisation point may equal the last by chance.
    void drop_if_repeated(Fragment& fragment, LastCopy& last_copy, SinkUsers users, const SinkMap::Sink& sink) {
        constexpr size_t little = 128;
        const LastCopy before = std::exchange(last_copy, {fragment.data, users});
        if (before.users != SinkUsers::contended || fragment.data.size() <= little ||
            fragment.data.size() != before.data.size())
            return;
        const bool repeated = std::ranges::equal(fragment.data, before.data);
        pages_.touched(before.data);
        pages_.touched(fragment.data);
        if (!repeated) return;
        fragment.data = {};
        fragment.lost_before = {GapCause::driver_race, sink.name,
                                "The sink delivered its old contents again; they are counted once."};
    }

    // Trace that no AUX record announces may be several fragments run together, and its time is unknown.
    void add_unclaimed(const AuxtraceRecord& auxtrace) {
        const SinkMap::Sink& sink = sinks_[sinks_.index_of(auxtrace.cpu)];
        Fragment fragment{.data = auxtrace.data, .route = sink.route, .end = records_.side_band.size()};
        if (!sink.raw)
            fragment.data = fragment.data.first(fragment.data.size() - fragment.data.size() % etm::frame_size);
        if (auxtrace.cpu < 0 && auxtrace.tid > 0) fragment.tid = auxtrace.tid;
        fragment.lost_before = {GapCause::lost_records, sink.name,
                                "The file holds trace that no AUX record announces."};
        trace_.fragments.push_back(std::move(fragment));
    }

    const OrderedRecords& records_;
    const SinkMap& sinks_;
    const Session& session_;
    Trace& trace_;
    AuxRings rings_;
    PageReleaser pages_;
    std::vector<LastCopy> last_copies_;                        // by sink
    std::map<std::pair<int32_t, uint64_t>, uint32_t> pauses_;  // before each copy of a ring, by its CPU and its end
    std::map<size_t, size_t> sink_bounds_;
    std::map<int32_t, size_t> ring_bounds_;
    // The side-band positions of ITRACE_START records. The emulator writes one for every fragment.
    size_t first_start_ = 0;
    size_t latest_start_ = 0;
    bool ordered_ = true;      // the records are in the order in which things happened
    bool one_thread_ = false;  // the whole recording is of one thread
};

}  // namespace

void add_fragments(const OrderedRecords& records, const SinkMap& sinks, const Session& session, const MappedFile& file,
                   Trace& trace) {
    FragmentBuilder(records, sinks, session, file, trace).run();
}

}  // namespace cstrace::tracefile
