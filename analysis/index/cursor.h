#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "analysis/index/trace_index.h"

namespace cstrace::analysis {

enum class Direction : uint8_t { forward, backward };

// Where Cursor::run() stops.
struct Goal {
    // By address at run time. A binary that is not null must be the one there, since addresses can be used again.
    std::map<uint64_t, const decode::Binary*> addresses;
    std::optional<int64_t> below_depth;  // see StackFrame::depth
    bool gaps = false;                   // stop at the first instruction on the other side of one
    std::function<bool()> is_cancelled;  // may be empty
    // Every address of these binaries, each with its bias.
    std::set<std::pair<const decode::Binary*, uint64_t>> binaries;
};

enum class Stop : uint8_t { address, depth, gap, limit, cancelled };

// A position in one thread's path, just before an instruction. The position's number is that instruction's.
class Cursor {
public:
    // Starts at the end. Both must outlive this. The cursors of one index can be used on only one thread at a time.
    Cursor(TraceIndex& index, const IndexedThread& thread);

    const IndexedThread& thread() const { return thread_; }
    // One more than the thread's instructions if the trace tells where it would have gone on, as it does after a fault.
    uint64_t last_number() const { return thread_.instructions() + (thread_.final_state().next() ? 1 : 0); }

    // Throws if there is no such position.
    void seek(uint64_t number);
    // To the first instruction that follows a timestamp of at least `ticks`. False, and stays, if there is none.
    bool seek_time(uint64_t ticks);
    // False, and stays, at the limit.
    bool step(Direction direction);
    // Moves at least one instruction, unless it is at the limit.
    Stop run(Direction direction, const Goal& goal);

    uint64_t number() const { return number_; }
    decode::Location location() const;
    disasm::Isa isa() const { return visit().block != nullptr ? visit().block->isa : disasm::Isa::a64; }
    // The latest timestamp.
    std::optional<uint64_t> time() const { return visit().time; }
    int64_t depth() const { return visit().depth; }
    // As context().source, without replaying the runs before.
    size_t source() const { return visit().source; }
    // What lies between the instruction before and this one.
    const decode::Gap* gap_before() const { return number_ == visit().first ? visit().gap : nullptr; }
    bool follows_exception() const { return number_ == visit().first && visit().follows_exception; }
    const decode::Context& context() const { return state().context(); }
    // Innermost first.
    std::vector<StackFrame> stack() const { return state().frames(location()); }

private:
    // One run, or the position after the last.
    struct Visit {
        const decode::Block* block = nullptr;
        uint64_t first = 0;
        int64_t depth = 0;
        const decode::Gap* gap = nullptr;
        std::optional<uint64_t> time;
        bool follows_exception = false;
        uint32_t source = 0;

        uint64_t last() const { return block != nullptr ? first + block->instructions - 1 : first; }
    };
    class Replay;
    class Search;

    const Visit& visit() const { return visits_[visit_]; }
    const ThreadState& state() const;
    const Chunk& chunk_with(uint64_t number);
    void move_to_end();
    std::optional<Stop> stop_in_visit(Direction direction, const Goal& goal, bool crossed_gap);

    TraceIndex& index_;
    const IndexedThread& thread_;
    std::shared_ptr<const Excerpt> latest_excerpt_;
    std::shared_ptr<const Chunk> chunk_;  // that `visits_` are of; null at the position after the last run
    std::vector<Visit> visits_;
    size_t visit_ = 0;
    uint64_t number_ = 0;
    mutable std::optional<ThreadState> state_;  // in the visit, once it has been asked for
};

}  // namespace cstrace::analysis
