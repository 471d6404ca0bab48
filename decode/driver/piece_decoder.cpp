#include "decode/driver/piece_decoder.h"

#include "decode/opencsd/engine.h"

namespace cstrace::decode {

bool resolves_speculation(Engine engine) {
    return engine == Engine::block || (engine == Engine::reference && !opencsd_resolves_speculation());
}

PieceDecoder::PieceDecoder(WorkerState& worker, const Piece& piece, std::vector<SpaceChoice> choices, Engine engine)
    : worker_(worker), piece_(piece), emitter_(worker, piece, std::move(choices)), done_(piece.start.offset) {
    if (done_ == piece.bytes().size()) return;
    const tracefile::Source& unit = *piece.unit;
    const bool opencsd_is_wrong = piece.resolved || !traces_every_target(unit);
    if (BlockEngine::can_decode(unit) &&
        (engine == Engine::block || (engine == Engine::reference && opencsd_is_wrong))) {
        block_.emplace(emitter_, piece.start);
        return;
    }
    if (piece.first) report_opencsd_limits();
    hand_to_opencsd(piece.start, std::nullopt);
}

PieceDecoder::~PieceDecoder() = default;

void PieceDecoder::advance(size_t end) {
    emitter_.resume();
    while (done_ < end) {
        if (block_ && block_->run(end)) {
            credit(worker_.account.block_engine, end);
        } else if (block_) {
            const SplitPoint stop = block_->stopping_point();
            credit(worker_.account.block_engine, stop.offset);
            report_opencsd_limits();
            hand_to_opencsd(stop, find_split_point(emitter_.source(), piece_.bytes(), stop.offset + 1));
        } else {
            const size_t stop = hand_back_ ? std::min(end, hand_back_->offset) : end;
            opencsd_->run(stop);
            credit(worker_.account.opencsd, stop);
            if (!hand_back_ || stop != hand_back_->offset) continue;
            if (opencsd_->is_in_step()) {
                block_.emplace(emitter_, *hand_back_);
            } else {
                hand_back_ = find_split_point(emitter_.source(), piece_.bytes(), stop);
            }
        }
    }
}

void PieceDecoder::hand_to_opencsd(SplitPoint from, std::optional<SplitPoint> until) {
    block_.reset();
    opencsd_ = std::make_unique<OpenCsdEngine>(emitter_, from);
    hand_back_ = until;
}

void PieceDecoder::report_opencsd_limits() {
    for (const Gap& limit : opencsd_limits(*piece_.unit)) worker_.add_gap(limit);
}

// The cutter has accounted for a resolved piece, in the bytes of the trace itself.
void PieceDecoder::credit(uint64_t& share, size_t end) {
    if (!piece_.resolved) share += end - done_;
    done_ = end;
}

}  // namespace cstrace::decode
