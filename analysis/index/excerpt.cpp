#include "analysis/index/excerpt.h"

#include <algorithm>

namespace cstrace::analysis {
namespace {

constexpr size_t usual_chunk_bytes = 8 << 10;
constexpr size_t most_bytes_on_each_side = 16 << 20;

}  // namespace

void Chunk::replay(std::span<const decode::RunGroup> table, decode::PathListener& listener) const {
    auto id = group_ids_.begin();
    auto block = single_blocks_.begin();
    for (const Event& event : events_) {
        if (!listener.wants_more()) return;
        if (const auto* groups = std::get_if<Groups>(&event)) {
            for (size_t count = 0; count < groups->count && listener.wants_more(); ++count) {
                const decode::RunGroup& group = table[*id++];
                for (uint32_t run = 0; run < group.size; ++run) listener.on_run(*group.blocks[run], group[run].taken);
            }
        } else if (const auto* run = std::get_if<SingleRun>(&event)) {
            listener.on_run(**block++, run->taken);
        } else if (const auto* context = std::get_if<decode::Context>(&event)) {
            listener.on_context(*context);
        } else if (const auto* target = std::get_if<Target>(&event)) {
            listener.on_target(*target->from, target->to);
        } else if (const auto* exception = std::get_if<decode::Exception>(&event)) {
            listener.on_exception(*exception);
        } else if (const auto* timestamp = std::get_if<Timestamp>(&event)) {
            listener.on_timestamp(timestamp->ticks);
        } else if (const auto* gap = std::get_if<const decode::Gap*>(&event)) {
            listener.on_gap(**gap);
        } else {
            listener.on_trace_on();
        }
    }
}

size_t Chunk::bytes_of_events() const {
    return std::span(events_).size_bytes() + group_ids().size_bytes() + single_blocks().size_bytes();
}

Excerpt::Excerpt(const ThreadState& start, uint64_t number) : state_(start), number_(number) {
    state_.take_least_depth();
    chunks_.emplace_back(state_);
}

void Excerpt::on_context(const decode::Context& context) {
    if (add(context)) state_.on_context(context);
}

void Excerpt::on_run(const decode::Block& block, bool taken) {
    make_room_for_runs();
    if (!add(Chunk::SingleRun{taken})) return;
    chunks_.back().single_blocks_.push_back(&block);
    state_.on_run(block, taken);
}

void Excerpt::on_groups(const decode::GroupedRuns& groups) {
    make_room_for_runs();
    if (!add(Chunk::Groups{groups.ids.size()})) return;
    std::vector<uint32_t>& ids = chunks_.back().group_ids_;
    ids.insert(ids.end(), groups.ids.begin(), groups.ids.end());
    state_.on_groups(groups);
}

void Excerpt::on_target(const decode::Block& from, const decode::Location& to) {
    if (add(Chunk::Target{&from, to})) state_.on_target(from, to);
}

void Excerpt::on_exception(const decode::Exception& exception) {
    if (add(exception)) state_.on_exception(exception);
}

void Excerpt::on_trace_on() {
    if (add(Chunk::TraceOn{})) state_.on_trace_on();
}

void Excerpt::on_timestamp(uint64_t ticks) {
    if (add(Chunk::Timestamp{ticks})) state_.on_timestamp(ticks);
}

void Excerpt::on_gap(const decode::Gap& gap) {
    if (add(&gap)) state_.on_gap(gap);
}

bool Excerpt::add(const Chunk::Event& event) {
    if (!is_full_) chunks_.back().events_.push_back(event);
    return !is_full_;
}

// A deep stack makes chunks longer, so that copies of it take at most half of the memory.
void Excerpt::make_room_for_runs() {
    const Chunk& chunk = chunks_.back();
    if (is_full_ || state_.executed() < chunk.first()) return;
    if (chunk.bytes_of_events() < std::max(usual_chunk_bytes, state_.size_in_bytes())) return;
    finish();
    (chunk.last() < number_ ? bytes_before_ : bytes_after_) += chunk.size_in_bytes();
    is_full_ = bytes_after_ > most_bytes_on_each_side;
    if (is_full_) return;
    chunks_.emplace_back(state_);
    for (; bytes_before_ > most_bytes_on_each_side; chunks_.pop_front())
        bytes_before_ -= chunks_.front().size_in_bytes();
}

void Excerpt::finish() {
    if (is_full_) return;
    Chunk& chunk = chunks_.back();
    chunk.last_ = state_.executed();
    chunk.has_gap_ = state_.gaps_crossed() != chunk.start_.gaps_crossed();
    chunk.least_depth_ = state_.take_least_depth();
}

const Chunk* Excerpt::find(uint64_t number) const {
    const auto chunk = std::ranges::lower_bound(chunks_, number, {}, &Chunk::last);
    return chunk != chunks_.end() && chunk->first() <= number ? &*chunk : nullptr;
}

}  // namespace cstrace::analysis
