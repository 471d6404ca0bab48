// What the two engines share: turning contexts into threads and code, and passing on only the events that count.
#pragma once

#include <unordered_map>
#include <vector>

#include "decode/block/graph.h"
#include "decode/memory/traced_system.h"
#include "decode/stream/pieces.h"

namespace cstrace::decode {

// Where one decoding thread's events go, and what it keeps from piece to piece.
class Workspace {
public:
    Workspace(const Machine& machine, PathSink& sink, bool all_processes)
        : machine(machine), sink(sink), all_processes(all_processes) {}

    void add_gap(const Gap& gap);
    // Quicker, for a gap that outlives this.
    void add_lasting_gap(const Gap& gap);

    const Machine& machine;
    PathSink& sink;
    const bool all_processes;
    Blocks blocks;
    Context announced;
    Funnel funnel;  // the engines' shares and the instructions
    GapCounts gaps;

private:
    std::unordered_map<const Gap*, uint64_t*> lasting_gaps_;
};

// From a context packet at `offset` or later, a process whose code is in dispute has this address space.
struct Ruling {
    size_t offset = 0;
    const AddressSpace* space = nullptr;  // null if the trace does not settle it
};

class Reporter {
public:
    // `rulings` are sorted by offset.
    Reporter(Workspace& workspace, const Piece& piece, std::vector<Ruling> rulings);

    const Piece& piece() const { return piece_; }
    const tracefile::Source& source() const { return workspace_.machine.trace().sources[piece_.source]; }
    Blocks& blocks() { return workspace_.blocks; }

    void set_context(const CoreState& core, size_t offset);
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
    // Tells the sink whose events follow. False if they are not wanted.
    bool begin_event() {
        if (muted_ || !visible_) return false;
        if (has_news_) announce();
        return true;
    }
    // After another reporter has used the sink.
    void resume() { has_news_ = true; }

    void run(const Block& block, bool taken) {
        last_run_ = &block;
        lost_in_ = nullptr;
        if (!begin_event()) return;
        workspace_.funnel.instructions += block.instructions;
        workspace_.sink.on_run(block, taken);
    }
    void runs(std::span<const Run> runs, uint64_t instructions) {
        last_run_ = runs.back().block;
        lost_in_ = nullptr;
        if (!begin_event()) return;
        workspace_.funnel.instructions += instructions;
        workspace_.sink.on_runs(runs);
    }
    // For runs that were counted in bulk.
    void add_instructions(uint64_t count) {
        workspace_.funnel.instructions += count;
        last_run_ = nullptr;
    }
    void target(const Block& from, const Location& to) {
        if (begin_event()) workspace_.sink.on_target(from, to);
    }
    void missing(const Gap& lasting) {
        last_run_ = nullptr;
        lost_in_ = &lasting;
        if (begin_event()) workspace_.add_lasting_gap(lasting);
    }
    // This only prolongs a gap that is open. Versions of OpenCSD differ in whether they tell of it then.
    void missing_up_to_exception(const Gap& lasting) {
        if (lost_in_ != &lasting) missing(lasting);
    }
    void exception(uint16_t number, std::optional<uint64_t> preferred_return);
    void restart();
    void timestamp(uint64_t ticks);
    void cycles(uint32_t elapsed);
    // The trace cannot be of this binary.
    void impossible_path(const Binary& binary);
    // Trace was lost, whoever's it was.
    void lost(const Gap& gap);

private:
    void announce();

    Workspace& workspace_;
    const Piece& piece_;
    std::vector<Ruling> rulings_;
    Context context_;
    const AddressSpace* space_ = nullptr;
    const Block* last_run_ = nullptr;
    const Gap* lost_in_ = nullptr;  // if missing code ran last
    bool muted_ = false;
    bool visible_ = false;
    bool has_news_ = false;
    bool restarted_;
};

}  // namespace cstrace::decode
