#include "decode/driver/piece_decoder.h"

#include "decode/opencsd/engine.h"

namespace cstrace::decode {

PieceDecoder::PieceDecoder(WorkerState& worker, const Piece& piece, std::vector<SpaceChoice> choices, Engine engine,
                           AtomCache* cache)
    : worker_(worker),
      piece_(piece),
      emitter_(worker, piece, std::move(choices)),
      cache_(cache),
      done_(piece.start.offset) {
    if (done_ == piece.bytes().size()) return;
    if (engine == Engine::block && BlockEngine::can_decode(emitter_.source())) {
        block_.emplace(emitter_, piece.start, cache_);
        return;
    }
    if (piece.first) {
        for (const Gap& limit : opencsd_limits(emitter_.source())) worker.add_gap(limit);
    }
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
            hand_to_opencsd(stop, find_split_point(emitter_.source(), piece_.bytes(), stop.offset + 1));
        } else {
            const size_t stop = hand_back_ ? std::min(end, hand_back_->offset) : end;
            opencsd_->run(stop);
            credit(worker_.account.opencsd, stop);
            if (!hand_back_ || stop != hand_back_->offset) continue;
            if (opencsd_->is_in_step()) {
                block_.emplace(emitter_, *hand_back_, cache_);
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

void PieceDecoder::credit(uint64_t& share, size_t end) { share += end - std::exchange(done_, end); }

}  // namespace cstrace::decode
