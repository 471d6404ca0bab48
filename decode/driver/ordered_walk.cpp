#include "decode/driver/ordered_walk.h"

#include <algorithm>
#include <deque>

#include "decode/driver/piece_decoder.h"
#include "decode/memory/mapping_resolver.h"

namespace cstrace::decode {
namespace {

// Larger than sinks usually are, because the order of sources is known only within one window.
constexpr size_t ordering_window = 16 << 20;

// Part of a piece in which one thread ran without a break.
struct Turn {
    uint64_t frame = 0;  // where it starts in the buffer
    size_t piece = 0;
    size_t end = 0;
};

// A thread that moves between CPUs leaves its trace in several sources. Their frames reach the sink in time order, so
// taking turns in the order of the frames puts each thread's path back together.
void add_turns(const tracefile::Source& source, const Piece& piece, size_t index, std::vector<Turn>& turns) {
    const auto start_turn = [&](size_t offset) {
        const auto after = std::ranges::upper_bound(piece.marks, offset, {}, &Mark::offset);
        // Between marks the source has the frames to itself.
        const Mark mark = after == piece.marks.begin() ? Mark{offset, 0} : *(after - 1);
        turns.push_back({mark.frame + (offset - mark.offset) / frame_size, index, piece.bytes().size()});
    };
    start_turn(piece.start.offset);
    if (!has_plain_packets(source)) return;

    PacketReader reader(source, piece.bytes(), piece.start.sync);
    PeContext before;
    size_t after_instructions = 0;
    for (size_t last_cut = piece.start.offset;;) {
        const size_t offset = reader.offset();
        const ParsedPacket packet = reader.next_or_resync();
        if (packet.kind == PacketKind::end) return;
        const bool other_thread = reader.pe().context_id != before.context_id || reader.pe().vmid != before.vmid;
        if (other_thread) before = reader.pe();
        if ((packet.kind == PacketKind::trace_on || other_thread) && after_instructions > last_cut) {
            turns.back().end = last_cut = after_instructions;
            start_turn(offset);
        }
        if (packet.is_p0()) after_instructions = reader.offset();
    }
}

void walk_batch(WorkerState& worker, MappingResolver& resolver, Engine engine, const Batch& batch) {
    std::deque<PieceDecoder> decoders;
    std::vector<Turn> turns;
    for (const Piece& piece : batch.pieces()) {
        if (batch.size == 1) {
            turns.push_back({0, 0, piece.bytes().size()});
        } else {
            add_turns(worker.system.trace().sources[piece.source], piece, decoders.size(), turns);
        }
        decoders.emplace_back(worker, piece, resolver.resolve(piece), engine, nullptr);
    }
    std::ranges::stable_sort(turns, {}, &Turn::frame);
    for (const Turn& turn : turns) {
        if (worker.listener.wants_more()) decoders[turn.piece].advance(turn.end);
    }
}

}  // namespace

Outcome walk_in_order(const TracedSystem& system, const DecodeOptions& options, PathListener& listener) {
    const tracefile::Trace& trace = system.trace();
    const bool shared = std::ranges::any_of(trace.routes, [](const auto& route) { return route.sources.size() > 1; });
    PieceCutter cutter(trace, shared ? ordering_window : PieceCutter::usual_window, shared, options.on_progress);
    WorkerState worker(system, listener, options.all_processes);
    MappingResolver resolver(system);
    for (const Gap& gap : system.losses()) worker.add_gap(gap);
    for (Batch batch; listener.wants_more() && cutter.next(batch);) {
        for (const Gap& gap : batch.gaps_before) worker.add_gap(gap);
        walk_batch(worker, resolver, options.engine, batch);
        for (const Gap& gap : batch.gaps_after) worker.add_gap(gap);
    }
    return {worker.account += cutter.account(), worker.gaps};
}

}  // namespace cstrace::decode
