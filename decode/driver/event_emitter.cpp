#include "decode/driver/event_emitter.h"

#include <algorithm>

#include "etm/exceptions.h"

namespace cstrace::decode {

WorkerState::WorkerState(const TracedSystem& system, PathListener& listener, bool all_processes, Counter* counter)
    : system(system), listener(listener), all_processes(all_processes), counter_(counter) {
    blocks.before_unlinking = [this] { flush_cache(); };
}

AtomCache& WorkerState::atom_cache() {
    if (!cache_) cache_ = std::make_unique<AtomCache>(groups, counter_);
    return *cache_;
}

void WorkerState::flush_cache() {
    if (cache_) cache_->flush();
}

void WorkerState::clear_blocks() {
    flush_cache();
    groups.clear();
    blocks.clear();
}

void WorkerState::add_gap(const Gap& gap) {
    auto& [kept, count] = *gaps.try_emplace(gap).first;
    ++count;
    listener.on_gap(kept);
}

void WorkerState::add_lasting_gap(const Gap& gap) {
    uint64_t*& count = lasting_gaps_[&gap];
    if (count == nullptr) count = &gaps[gap];
    ++*count;
    listener.on_gap(gap);
}

EventEmitter::EventEmitter(WorkerState& worker, const Piece& piece, std::vector<SpaceChoice> choices)
    : worker_(worker), piece_(piece), choices_(std::move(choices)), trace_on_pending_(piece.first) {}

void EventEmitter::set_context(const PeContext& pe, size_t offset) {
    static const Gap never_reported{GapCause::missing_code};
    static const AddressSpace not_wanted(never_reported);

    const Running running = worker_.system.running(piece_.source, piece_.fragment, pe);
    context_ = {piece_.source, &running.task->thread, pe.exception_level,
                worker_.system.trace().fragments[piece_.fragment].pauses};
    visible_ = worker_.all_processes || running.task->process->in_workload;
    must_announce_ = true;
    // The kernel's path must be followed even for other processes, since it leads into ours.
    space_ = visible_ || pe.exception_level != 0 ? running.space : &not_wanted;
    if (visible_ && !running.disputed_epochs.empty()) {
        const auto after = std::ranges::upper_bound(choices_, offset, {}, &SpaceChoice::offset);
        if (after != choices_.begin() && (after - 1)->space != nullptr) space_ = (after - 1)->space;
    }
}

void EventEmitter::announce() {
    must_announce_ = false;
    if (std::exchange(worker_.announced, context_) != context_) worker_.listener.on_context(context_);
    if (std::exchange(trace_on_pending_, false)) worker_.listener.on_trace_on();
}

// The event is held back until the next context is known, so that it goes to the thread that runs next.
void EventEmitter::trace_on() {
    if (!muted_) trace_on_pending_ = must_announce_ = true;
}

void EventEmitter::exception(uint16_t number, std::optional<uint64_t> preferred_return) {
    lost_in_ = nullptr;
    if (!begin_event()) return;
    const tracefile::Source& unit = source();
    Exception event{number, etm::exception_kind(unit.protocol, unit.core, number),
                    etm::exception_name(unit.protocol, unit.core, number), preferred_return.has_value()};
    if (preferred_return) event.preferred_return = space_->at(*preferred_return).location;
    worker_.listener.on_exception(event);
}

void EventEmitter::timestamp(uint64_t ticks) {
    if (begin_event()) worker_.listener.on_timestamp(ticks);
}

void EventEmitter::cycles(uint32_t elapsed) {
    if (begin_event()) worker_.listener.on_cycles(elapsed, last_run_);
}

void EventEmitter::impossible_path(const Binary& binary) {
    if (!begin_event()) return;
    worker_.add_gap({GapCause::wrong_code, binary.path, "the trace takes a path that this code does not allow"});
}

void EventEmitter::lost(const Gap& gap) {
    if (muted_) return;
    begin_event();
    worker_.add_gap(gap);
}

}  // namespace cstrace::decode
