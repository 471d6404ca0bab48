// Part of one thread's path, held in memory so that it can be read in either direction.
#pragma once

#include <deque>
#include <variant>
#include <vector>

#include "analysis/index/thread_state.h"

namespace cstrace::analysis {

// A few thousand runs with the events between them, and the state that they start from.
class Chunk {
public:
    explicit Chunk(const ThreadState& start) : start_(start), last_(start.executed()) {}

    const ThreadState& start() const { return start_; }
    // Instruction numbers.
    uint64_t first() const { return start_.executed() + 1; }
    uint64_t last() const { return last_; }
    bool has_gap() const { return has_gap_; }
    int64_t least_depth() const { return least_depth_; }
    std::span<const uint32_t> group_ids() const { return group_ids_; }
    // Those of the runs that are in no group.
    std::span<const decode::Block* const> single_blocks() const { return single_blocks_; }

    // Sends the events run by run, for as long as the listener wants more.
    void replay(std::span<const decode::RunGroup> table, decode::PathListener& listener) const;

private:
    friend class Excerpt;

    struct Groups {
        size_t count = 0;
    };
    struct SingleRun {
        bool taken = false;
    };
    struct Target {
        const decode::Block* from = nullptr;
        decode::Location to;
    };
    struct TraceOn {};
    struct Timestamp {
        uint64_t ticks = 0;
    };
    using Event = std::variant<decode::Context, Groups, SingleRun, Target, decode::Exception, TraceOn, Timestamp,
                               const decode::Gap*>;

    size_t bytes_of_events() const;
    size_t size_in_bytes() const { return bytes_of_events() + start_.size_in_bytes(); }

    ThreadState start_;
    uint64_t last_;
    bool has_gap_ = false;
    int64_t least_depth_ = 0;
    std::vector<Event> events_;
    std::vector<uint32_t> group_ids_;
    std::vector<const decode::Block*> single_blocks_;
};

// Keeps the events around one instruction, up to a limit on each side.
class Excerpt final : public decode::PathListener {
public:
    Excerpt(const ThreadState& start, uint64_t number);

    void on_context(const decode::Context& context) override;
    void on_run(const decode::Block& block, bool taken) override;
    void on_groups(const decode::GroupedRuns& groups) override;
    void on_target(const decode::Block& from, const decode::Location& to) override;
    void on_exception(const decode::Exception& exception) override;
    void on_trace_on() override;
    void on_timestamp(uint64_t ticks) override;
    void on_gap(const decode::Gap& gap) override;
    bool wants_more() const override { return !is_full_; }
    // After the last event.
    void finish();

    // The chunk with that instruction, or null.
    const Chunk* find(uint64_t number) const;

private:
    bool add(const Chunk::Event& event);
    void make_room_for_runs();

    ThreadState state_;
    uint64_t number_;
    std::deque<Chunk> chunks_;
    size_t bytes_before_ = 0;
    size_t bytes_after_ = 0;
    bool is_full_ = false;
};

}  // namespace cstrace::analysis
