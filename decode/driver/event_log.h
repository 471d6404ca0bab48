// Carries the events of one batch from the job that decodes it to the thread that wants them in order.
#pragma once

#include <variant>
#include <vector>

#include "decode/driver/event_emitter.h"

namespace cstrace::decode {

struct EventLog {
    // The next IDs of `groups`.
    struct Groups {
        size_t count = 0;
        uint64_t instructions = 0;
    };
    struct Target {
        const Block* from = nullptr;
        Location to;
    };
    struct TraceOn {};
    struct Timestamp {
        uint64_t ticks = 0;
    };
    struct Cycles {
        uint32_t elapsed = 0;
        const Block* last_run = nullptr;
    };
    struct EndOfTurn {};
    using Event = std::variant<Groups, Context, Target, Exception, TraceOn, Timestamp, Cycles, const Gap*, EndOfTurn>;

    std::vector<Event> events;
    std::vector<uint32_t> groups;
    bool overflowed = false;  // so it is of no use, and the batch must be decoded again
    size_t events_replayed = 0;
    size_t groups_replayed = 0;

    void clear();
};

// Writes a job's events to logs. Runs that come singly become groups of one, which take four bytes each.
class EventLogger final : public PathListener {
public:
    void start(EventLog& log, GroupTable& groups);
    void end_turn() { add(EventLog::EndOfTurn{}); }

    void on_context(const Context& context) override { add(context); }
    void on_run(const Block& block, bool taken) override;
    void on_groups(const GroupedRuns& groups) override { add_groups(groups.ids, groups.instructions); }
    void on_target(const Block& from, const Location& to) override { add(EventLog::Target{&from, to}); }
    void on_exception(const Exception& exception) override { add(exception); }
    void on_trace_on() override { add(EventLog::TraceOn{}); }
    void on_timestamp(uint64_t ticks) override { add(EventLog::Timestamp{ticks}); }
    void on_cycles(uint32_t elapsed, const Block* last_run) override { add(EventLog::Cycles{elapsed, last_run}); }
    void on_gap(const Gap& gap) override { add(&gap); }

private:
    template <typename Kind>
    Kind* last_event() {
        return log_->events.empty() ? nullptr : std::get_if<Kind>(&log_->events.back());
    }
    bool has_room();
    void add(const EventLog::Event& event);
    void add_groups(std::span<const uint32_t> ids, uint64_t instructions);

    EventLog* log_ = nullptr;
    GroupTable* groups_ = nullptr;
};

// Gives the logs of any number of jobs to one worker's listener. Each job finds blocks and groups for itself, and here
// equal ones become one again, so that the listener works out what it needs of each only once.
class EventReplayer {
public:
    explicit EventReplayer(WorkerState& worker) : worker_(worker) {}

    // Takes the groups that `job` has numbered since the last call. They must come before any log that uses them.
    void add_groups(size_t job, std::span<const RunGroup> groups);
    void replay_turn(size_t job, EventLog& log);

private:
    struct SameCode {
        const Block* block = nullptr;

        uint64_t hash() const { return block->start.runtime_address(); }
        bool operator==(const SameCode& other) const;
    };
    // Ours, by the job's IDs.
    struct Translation {
        std::vector<const Block*> blocks;
        std::vector<uint32_t> groups;
    };

    Translation& translation_for(size_t job);
    const Block* translate(Translation& translation, const Block* block);

    WorkerState& worker_;
    std::vector<Translation> translations_;
    FlatMap<SameCode, const Block*> adopted_;
};

}  // namespace cstrace::decode
