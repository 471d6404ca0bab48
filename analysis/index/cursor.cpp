#include "analysis/index/cursor.h"

#include <algorithm>

#include "analysis/path/block_part.h"
#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

bool goal_has(const Goal& goal, const decode::Location& location) {
    if (goal.binaries.contains({location.binary, location.bias})) return true;
    const auto found = goal.addresses.find(location.runtime_address());
    return found != goal.addresses.end() && (found->second == nullptr || found->second == location.binary);
}

bool goal_touches(const Goal& goal, const decode::Block& block) {
    if (goal.binaries.contains({block.start.binary, block.start.bias})) return true;
    const uint64_t start = block.start.runtime_address();
    const auto found = goal.addresses.lower_bound(start);
    return found != goal.addresses.end() && found->first - start < block.size;
}

}  // namespace

// Takes a chunk run by run, up to the start of the run that has instruction `until`.
class Cursor::Replay final : public ThreadState {
public:
    Replay(const Chunk& chunk, uint64_t until, std::vector<Visit>* visits)
        : ThreadState(chunk.start()), until_(until), visits_(visits) {}

    void on_run(const decode::Block& block, bool taken) override {
        if (is_there_) return;
        Visit visit{&block, executed() + 1, 0, pending_gap(), time(), follows_exception()};
        enter(block);
        visit.depth = depth();
        visit.source = context().source;
        if (visits_ != nullptr) visits_->push_back(visit);
        is_there_ = visit.last() >= until_;
        if (!is_there_) leave(block, taken);
    }
    bool wants_more() const override { return !is_there_; }

private:
    uint64_t until_;
    std::vector<Visit>* visits_;
    bool is_there_ = false;
};

// Tells which chunks cannot hold the goal, without taking their groups apart.
class Cursor::Search {
public:
    explicit Search(const Goal& goal) : goal_(goal) {}

    bool may_stop_in(const Chunk& chunk, std::span<const decode::RunGroup> table) {
        if ((goal_.gaps && chunk.has_gap()) || (goal_.below_depth && chunk.least_depth() < *goal_.below_depth)) {
            return true;
        }
        if (goal_.addresses.empty() && goal_.binaries.empty()) return false;
        const auto touches = [this](const decode::Block* block) { return goal_touches(goal_, *block); };
        is_clear_.resize(table.size());
        for (const uint32_t id : chunk.group_ids()) {
            if (is_clear_[id] != 0) continue;
            if (std::any_of(table[id].blocks, table[id].blocks + table[id].size, touches)) return true;
            is_clear_[id] = 1;
        }
        return std::ranges::any_of(chunk.single_blocks(), touches);
    }

private:
    const Goal& goal_;
    std::vector<uint8_t> is_clear_;  // by group
};

Cursor::Cursor(TraceIndex& index, const IndexedThread& thread) : index_(index), thread_(thread) { seek(last_number()); }

const Chunk& Cursor::chunk_with(uint64_t number) {
    if (!latest_excerpt_ || latest_excerpt_->find(number) == nullptr) {
        latest_excerpt_.reset();
        latest_excerpt_ = index_.excerpt(thread_, number);
    }
    return *latest_excerpt_->find(number);
}

void Cursor::seek(uint64_t number) {
    if (number == 0 || number > last_number()) {
        fail("there is no instruction {}: this thread's are numbered 1 to {}", with_commas(number),
             with_commas(last_number()));
    }
    if (number > thread_.instructions()) return move_to_end();
    if (!chunk_ || number < chunk_->first() || number > chunk_->last()) {
        const Chunk& chunk = chunk_with(number);
        chunk_ = {latest_excerpt_, &chunk};
        visits_.clear();
        Replay replay(chunk, chunk.last(), &visits_);
        chunk.replay(index_.groups(), replay);
        visit_ = 0;
        state_.reset();
    }
    number_ = number;
    if (number >= visit().first && number <= visit().last()) return;
    visit_ = std::ranges::upper_bound(visits_, number, {}, &Visit::first) - visits_.begin() - 1;
    state_.reset();
}

void Cursor::move_to_end() {
    ThreadState& state = state_.emplace(thread_.final_state());
    state.enter_next();
    chunk_.reset();
    number_ = last_number();
    visits_ = {
        {nullptr, number_, state.depth(), nullptr, state.time(), false, static_cast<uint32_t>(state.context().source)}};
    visit_ = 0;
}

bool Cursor::seek_time(uint64_t ticks) {
    const uint64_t start = number_;
    auto [low, high] = thread_.numbers_around(ticks);
    while (low < high) {
        seek(low + (high - low) / 2);
        time() >= ticks ? high = number_ : low = number_ + 1;
    }
    seek(low);
    if (time() >= ticks) return true;
    seek(start);
    return false;
}

bool Cursor::step(Direction direction) {
    const bool forward = direction == Direction::forward;
    if (number_ == (forward ? last_number() : 1)) return false;
    seek(forward ? number_ + 1 : number_ - 1);
    return true;
}

// Looks from the present instruction to the visit's last in that direction, and ends there if nothing stops it.
std::optional<Stop> Cursor::stop_in_visit(Direction direction, const Goal& goal, bool crossed_gap) {
    if (goal.gaps && crossed_gap) return Stop::gap;
    if (goal_has(goal, location())) return Stop::address;
    if (goal.below_depth && depth() < *goal.below_depth) return Stop::depth;
    const bool forward = direction == Direction::forward;
    const uint64_t edge = forward ? visit().last() : visit().first;
    if (visit().block == nullptr || !goal_touches(goal, *visit().block)) number_ = edge;
    while (number_ != edge) {
        forward ? ++number_ : --number_;
        if (goal_has(goal, location())) return Stop::address;
    }
    return std::nullopt;
}

Stop Cursor::run(Direction direction, const Goal& goal) {
    const bool forward = direction == Direction::forward;
    const uint64_t limit = forward ? last_number() : 1;
    Search search(goal);
    while (number_ != limit) {
        const bool leaves_gap = !forward && gap_before() != nullptr;
        uint64_t next = forward ? number_ + 1 : number_ - 1;
        const bool leaves_chunk = !chunk_ || next < chunk_->first() || next > chunk_->last();
        while (leaves_chunk && !(goal.gaps && leaves_gap) && next != limit && next <= thread_.instructions()) {
            if (goal.is_cancelled && goal.is_cancelled()) return Stop::cancelled;
            const Chunk& chunk = chunk_with(next);
            if (search.may_stop_in(chunk, index_.groups())) break;
            next = forward ? std::min(chunk.last() + 1, limit) : std::max(chunk.first() - 1, limit);
        }
        seek(next);
        const bool crossed_gap = forward ? gap_before() != nullptr : leaves_gap;
        if (const std::optional<Stop> stop = stop_in_visit(direction, goal, crossed_gap)) return *stop;
    }
    return Stop::limit;
}

decode::Location Cursor::location() const {
    const decode::Block* block = visit().block;
    if (block == nullptr) return thread_.final_state().next().value_or(decode::Location());
    return {block->start.binary, block->start.address + size_of_first(*block, number_ - visit().first),
            block->start.bias};
}

const ThreadState& Cursor::state() const {
    if (state_) return *state_;
    Replay replay(*chunk_, number_, nullptr);
    chunk_->replay(index_.groups(), replay);
    return state_.emplace(static_cast<const ThreadState&>(replay));
}

}  // namespace cstrace::analysis
