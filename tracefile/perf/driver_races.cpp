#include "tracefile/perf/driver_races.h"

#include <map>
#include <set>
#include <utility>

namespace cstrace::tracefile {
namespace {

// Follows, record by record, the set of CPUs that the driver counts as users of each sink.
class SinkReplay {
public:
    SinkReplay(const OrderedRecords& records, const SinkMap& sinks, const Session& session, const Origin& origin)
        : records_(records),
          sinks_(sinks),
          has_switches_(session.has_switches()),
          filtered_(origin.filtered),
          states_(sinks.size()) {}

    std::vector<SinkUse> run() {
        const std::vector<TraceRecord>& trace_records = records_.trace_records;
        link_records_of_each_cpu();
        std::vector<SinkUse> uses(trace_records.size());
        for (size_t i = 0; i < trace_records.size(); ++i) {
            const TraceRecord& record = trace_records[i];
            SinkState& sink = states_[sinks_.index_of(record.cpu)];
            switch (record.kind) {
            case Kind::start: uses[i] = on_start(i, sink); break;
            case Kind::switch_in:
                if (sink.users.contains(record.cpu)) sink.add_thread(record.tid);
                break;
            case Kind::switch_out:
                // The CPU stays a user if a traced thread follows at once, or if an AUX record shows it still copying.
                if (!is(next_[i], Kind::switch_in) && !is(next_[i], Kind::aux)) uses[i] = leave(record.cpu, sink);
                break;
            case Kind::exit: uses[i] = leave(record.cpu, sink); break;
            case Kind::aux:
                uses[i] = records_.aux_records[record.index].size > 0 ? on_copy(i, sink) : leave(record.cpu, sink);
                break;
            case Kind::side_band: break;
            }
        }
        return uses;
    }

private:
    using Kind = TraceRecord::Kind;
    static constexpr uint32_t no_record = UINT32_MAX;

    struct SinkState {
        std::map<int32_t, int32_t> users;  // CPU to the thread that started it
        bool overlapped = false;           // since the sink was last idle or copied
        size_t last_start = 0;
        std::set<int32_t> threads;  // up to two of those that ran since the last copy

        void add_thread(int32_t tid) {
            if (threads.size() < 2) threads.insert(tid);
        }
    };

    void link_records_of_each_cpu() {
        previous_.assign(records_.trace_records.size(), no_record);
        next_.assign(records_.trace_records.size(), no_record);
        std::map<int32_t, uint32_t> latest;
        for (uint32_t i = 0; i < records_.trace_records.size(); ++i) {
            const auto [entry, is_first] = latest.try_emplace(records_.trace_records[i].cpu, i);
            if (is_first) continue;
            previous_[i] = std::exchange(entry->second, i);
            next_[previous_[i]] = i;
        }
    }

    bool is(uint32_t record, Kind kind) const {
        return record != no_record && records_.trace_records[record].kind == kind;
    }

    SinkUse on_start(size_t i, SinkState& sink) {
        const TraceRecord& record = records_.trace_records[i];
        if (!has_switches_) {
            // A thread that starts here has left wherever it was.
            const auto [where, is_first] = cpu_of_thread_.try_emplace(record.tid, record.cpu);
            const auto user = sink.users.find(std::exchange(where->second, record.cpu));
            if (user != sink.users.end() && user->second == record.tid) sink.users.erase(user);
        }
        sink.users[record.cpu] = record.tid;
        sink.last_start = i;
        sink.add_thread(record.tid);
        if (sink.users.size() == 1 || std::exchange(sink.overlapped, true) || has_switches_) return {};
        return {DriverRace::possible};
    }

    // A lone user that copies nothing had nothing to copy.
    SinkUse leave(int32_t cpu, SinkState& sink) const {
        if (sink.users.erase(cpu) == 0 || !sink.users.empty() || !has_switches_) return {};
        return {std::exchange(sink.overlapped, false) ? DriverRace::discarded : DriverRace::none};
    }

    SinkUse on_copy(size_t i, SinkState& sink) {
        const TraceRecord& record = records_.trace_records[i];
        const bool switched_out = is(previous_[i], Kind::switch_out);
        const bool descheduled = switched_out || is(next_[i], Kind::exit);
        // A copy by a thread that was not descheduled has one of two causes. The kernel restarted the event to move its
        // address filter; or the recorder disabled each event in turn, which leaves no record that the others stopped.
        const bool restarted = !descheduled && filtered_;
        sink.users.erase(record.cpu);
        sink.add_thread(record.tid);

        const bool contended = !sink.users.empty() || (switched_out && sink.last_start > previous_[i]);
        SinkUse use;
        if (contended) {
            use.users = SinkUsers::contended;
        } else if (has_switches_ && sink.threads.size() == 1) {
            use.users = SinkUsers::own_thread;
        }
        if (has_switches_ && contended && (descheduled || restarted)) {
            use.race = DriverRace::joined;
        } else {
            sink.users.clear();
            sink.threads.clear();
        }
        sink.overlapped = false;
        if (!descheduled) sink.add_thread(record.tid);
        if (restarted && has_switches_) sink.users[record.cpu] = record.tid;
        return use;
    }

    const OrderedRecords& records_;
    const SinkMap& sinks_;
    bool has_switches_;
    bool filtered_;
    std::vector<SinkState> states_;
    // For each record, the index of the one before it and the one after it on the same CPU.
    std::vector<uint32_t> previous_;
    std::vector<uint32_t> next_;
    std::map<int32_t, int32_t> cpu_of_thread_;
};

}  // namespace

std::vector<SinkUse> find_driver_races(const OrderedRecords& records, const SinkMap& sinks, const Session& session,
                                       const Origin& origin) {
    return SinkReplay(records, sinks, session, origin).run();
}

std::vector<size_t> sinks_shared_by_threads(const OrderedRecords& records, const SinkMap& sinks) {
    std::map<size_t, int32_t> first_thread;
    std::set<size_t> shared;
    for (const TraceRecord& record : records.trace_records) {
        const size_t sink = sinks.index_of(record.cpu);
        if (record.kind != TraceRecord::Kind::start || sinks[sink].raw) continue;
        if (first_thread.try_emplace(sink, record.tid).first->second != record.tid) shared.insert(sink);
    }
    return {shared.begin(), shared.end()};
}

}  // namespace cstrace::tracefile
