#include "decode/driver/ordered_walk.h"

#include <algorithm>
#include <deque>
#include <set>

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
    std::optional<uint64_t> time;  // of its first timestamp
};

// A thread that moves between CPUs leaves its trace in several sources. Their frames reach the sink in time order, so
// taking turns in the order of the frames puts each thread's path back together.
void add_turns(const Piece& piece, size_t index, std::vector<Turn>& turns) {
    const auto start_turn = [&](size_t offset) {
        turns.push_back({frame_at(piece.marks, offset), index, piece.bytes().size()});
    };
    start_turn(piece.start.offset);
    if (!has_plain_packets(*piece.unit)) return;

    PacketReader reader(*piece.unit, piece.bytes(), piece.start.sync);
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
        if (packet.kind == PacketKind::timestamp && !turns.back().time) turns.back().time = packet.value;
        if (packet.is_p0()) after_instructions = reader.offset();
    }
}

// The turns of one sink, or of all sinks in the order of their fragments.
class TurnQueue {
public:
    TurnQueue(WorkerState& worker, MappingResolver& resolver, Engine engine, const PieceCutter::Options& cutting)
        : worker_(worker),
          resolver_(resolver),
          engine_(engine),
          needs_times_(cutting.only_route),
          cutter_(worker.system.trace(), cutting) {}

    // Moves on to the next turn. False if there is none.
    bool advance() {
        if (++current_ >= turns_.size() && !load_batch()) return false;
        time_ = turns_[current_].time.value_or(time_);
        return true;
    }
    // A turn with no timestamp gets the time of the one before.
    uint64_t time() const { return time_; }
    const ByteAccount& account() const { return cutter_.account(); }

    void take_turn() {
        if (current_ == 0) add_gaps(batch_.gaps_before);
        if (!decoders_.empty()) decoders_[turns_[current_].piece].advance(turns_[current_].end);
        if (current_ + 1 == turns_.size()) add_gaps(batch_.gaps_after);
    }

private:
    bool load_batch() {
        decoders_.clear();
        turns_.clear();
        current_ = 0;
        if (!cutter_.next(batch_)) return false;
        for (const Piece& piece : batch_.pieces()) {
            if (batch_.size > 1 || needs_times_) add_turns(piece, decoders_.size(), turns_);
            decoders_.emplace_back(worker_, piece, resolver_.resolve(piece), engine_, nullptr);
        }
        if (turns_.empty()) turns_.push_back({.end = decoders_.empty() ? 0 : batch_.pieces().front().bytes().size()});
        std::ranges::stable_sort(turns_, {}, &Turn::frame);
        return true;
    }

    void add_gaps(const std::vector<Gap>& gaps) {
        for (const Gap& gap : gaps) worker_.add_gap(gap);
    }

    WorkerState& worker_;
    MappingResolver& resolver_;
    Engine engine_;
    bool needs_times_;
    PieceCutter cutter_;
    Batch batch_;
    std::deque<PieceDecoder> decoders_;
    std::vector<Turn> turns_;
    size_t current_ = 0;
    uint64_t time_ = 0;
};

// The fragments of different sinks overlap in time, unless each is one thread's from its start to its stop. Only
// timestamps can then order them.
bool orders_sinks_by_time(const tracefile::Trace& trace) {
    const auto has_timestamps = [](const tracefile::Source& source) {
        return is_etmv4_family(source.protocol) && (source.registers.config & etm::config::timestamps) != 0;
    };
    return std::ranges::all_of(trace.sources, has_timestamps) &&
           std::ranges::any_of(trace.fragments, [](const auto& each) { return !each.tid && !each.data.empty(); }) &&
           std::ranges::any_of(trace.fragments,
                               [&](const auto& each) { return each.route != trace.fragments[0].route; });
}

PieceCutter::Options cutting_for(std::span<const tracefile::Route> routes, Engine engine) {
    const bool shared = std::ranges::any_of(routes, [](const auto& route) { return route.sources.size() > 1; });
    return {.window = shared ? ordering_window : PieceCutter::usual_window,
            .keeps_marks = shared,
            .resolves_speculation = resolves_speculation(engine)};
}

}  // namespace

Outcome walk_in_order(const TracedSystem& system, const DecodeOptions& options, PathListener& listener) {
    const tracefile::Trace& trace = system.trace();
    WorkerState worker(system, listener, options.all_processes);
    MappingResolver resolver(system);
    std::deque<TurnQueue> queues;
    if (orders_sinks_by_time(trace)) {
        for (size_t route = 0; route < trace.routes.size(); ++route) {
            PieceCutter::Options cutting = cutting_for({&trace.routes[route], 1}, options.engine);
            cutting.only_route = route;
            queues.emplace_back(worker, resolver, options.engine, cutting);
        }
    } else {
        queues.emplace_back(worker, resolver, options.engine, cutting_for(trace.routes, options.engine));
    }

    for (const Gap& gap : system.losses()) worker.add_gap(gap);
    const uint64_t total = total_bytes(trace);
    uint64_t done = 0;
    std::set<std::pair<uint64_t, size_t>> waiting;  // each queue, by the time of its next turn
    const auto advance = [&](size_t index) {
        const uint64_t before = queues[index].account().bytes;
        if (queues[index].advance()) waiting.emplace(queues[index].time(), index);
        const uint64_t more = queues[index].account().bytes - before;
        if (options.on_progress && more != 0) options.on_progress(done, total);
        done += more;
    };
    for (size_t index = 0; index < queues.size(); ++index) advance(index);
    while (!waiting.empty() && listener.wants_more()) {
        const size_t index = waiting.extract(waiting.begin()).value().second;
        queues[index].take_turn();
        if (listener.wants_more()) advance(index);
    }
    for (const TurnQueue& queue : queues) worker.account += queue.account();
    return {worker.account, worker.gaps};
}

}  // namespace cstrace::decode
