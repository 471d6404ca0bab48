// What the two engines share: turning contexts into threads and code, and passing on only the events that count.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "decode/block/atom_cache.h"
#include "decode/memory/traced_system.h"
#include "decode/stream/pieces.h"

namespace cstrace::decode {

// Where one decoding thread's events go, and what it keeps from piece to piece.
class WorkerState {
public:
    // With a `counter`, most runs go to it by way of the atom cache, and not to the listener.
    WorkerState(const TracedSystem& system, PathListener& listener, bool all_processes, Counter* counter = nullptr);

    AtomCache& atom_cache();
    // Brings the counter up to date.
    void flush_cache();
    // Ends the life of every block and group.
    void clear_blocks();

    // The listener is given a copy that lives as long as this does.
    void add_gap(const Gap& gap);
    // Quicker, for a gap that outlives this.
    void add_lasting_gap(const Gap& gap);

    const TracedSystem& system;
    PathListener& listener;
    const bool all_processes;
    Blocks blocks;
    GroupTable groups;
    Context announced;
    ByteAccount account;  // the engines' shares and the instructions
    GapCounts gaps;

private:
    Counter* counter_;
    std::unique_ptr<AtomCache> cache_;  // made on first use
    std::unordered_map<const Gap*, uint64_t*> lasting_gaps_;
};

// From a context packet at `offset` or later, a process whose code is in dispute has this address space.
struct SpaceChoice {
    size_t offset = 0;
    const AddressSpace* space = nullptr;  // null if the trace does not resolve it
};

class EventEmitter {
public:
    // `choices` are sorted by offset.
    EventEmitter(WorkerState& worker, const Piece& piece, std::vector<SpaceChoice> choices);

    const Piece& piece() const { return piece_; }
    const tracefile::Source& source() const { return *piece_.unit; }
    Blocks& blocks() { return worker_.blocks; }
    AtomCache& atom_cache() { return worker_.atom_cache(); }

    void set_context(const PeContext& pe, size_t offset);
    // For the time after trace was lost.
    void forget_context() {
        space_ = nullptr;
        last_run_ = nullptr;
        lost_in_ = nullptr;
    }
    // Null until there is a context.
    const AddressSpace* space() const { return space_; }

    // Events of packets that another piece or engine owns are dropped.
    void set_muted(bool muted) { muted_ = muted; }
    // Tells the listener whose events follow. False if they are not wanted.
    bool begin_event() {
        if (muted_ || !visible_) return false;
        if (must_announce_) announce();
        return true;
    }
    // After another emitter has used the listener.
    void resume() {
        must_announce_ = true;
        if (space_ != nullptr) worker_.blocks.select(*space_);
    }

    void run(const Block& block, bool taken) {
        last_run_ = &block;
        lost_in_ = nullptr;
        if (!begin_event()) return;
        worker_.account.instructions += block.instructions;
        worker_.listener.on_run(block, taken);
    }
    void groups(const GroupedRuns& groups) {
        last_run_ = groups.table[groups.ids.back()].back().block;
        lost_in_ = nullptr;
        if (!begin_event()) return;
        worker_.account.instructions += groups.instructions;
        worker_.listener.on_groups(groups);
    }
    // For runs that were counted in bulk.
    void add_instructions(uint64_t count) {
        worker_.account.instructions += count;
        last_run_ = nullptr;
    }
    void target(const Block& from, const Location& to) {
        if (begin_event()) worker_.listener.on_target(from, to);
    }
    void missing(const Gap& lasting) {
        last_run_ = nullptr;
        lost_in_ = &lasting;
        if (begin_event()) worker_.add_lasting_gap(lasting);
    }
    // For missing code that an exception ends. If the atoms before the exception ran into the same code, that is one
    // gap and not two: some versions of OpenCSD report it again, and some do not.
    void missing_up_to_exception(const Gap& lasting) {
        if (lost_in_ != &lasting) missing(lasting);
    }
    void exception(uint16_t number, std::optional<uint64_t> preferred_return);
    void trace_on();
    void timestamp(uint64_t ticks);
    void cycles(uint32_t elapsed);
    // The trace cannot be of this binary.
    void impossible_path(const Binary& binary);
    // Trace was lost, whoever's it was.
    void lost(const Gap& gap);

private:
    void announce();

    WorkerState& worker_;
    const Piece& piece_;
    std::vector<SpaceChoice> choices_;
    Context context_;
    const AddressSpace* space_ = nullptr;
    const Block* last_run_ = nullptr;
    const Gap* lost_in_ = nullptr;  // if missing code ran last
    bool muted_ = false;
    bool visible_ = false;
    bool must_announce_ = false;
    bool trace_on_pending_;
};

}  // namespace cstrace::decode
