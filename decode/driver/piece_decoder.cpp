#include "decode/driver/piece_decoder.h"

#include "decode/opencsd/engine.h"

namespace cstrace::decode {

PieceDecoder::PieceDecoder(Workspace& workspace, const Piece& piece, std::vector<Ruling> rulings, Engine engine,
                           StepMemo* memo)
    : workspace_(workspace),
      piece_(piece),
      reporter_(workspace, piece, std::move(rulings)),
      memo_(memo),
      done_(piece.start.offset) {
    if (done_ == piece.bytes().size()) return;
    if (engine == Engine::block && BlockEngine::can_decode(reporter_.source())) {
        block_.emplace(reporter_, piece.start, memo_);
        return;
    }
    if (piece.first) {
        for (const Gap& limit : opencsd_limits(reporter_.source())) workspace.add_gap(limit);
    }
    hand_to_opencsd(piece.start, std::nullopt);
}

PieceDecoder::~PieceDecoder() = default;

void PieceDecoder::advance(size_t end) {
    reporter_.resume();
    while (done_ < end) {
        if (block_ && block_->run(end)) {
            credit(workspace_.funnel.block_engine, end);
        } else if (block_) {
            const Seam stop = block_->stopping_point();
            credit(workspace_.funnel.block_engine, stop.offset);
            hand_to_opencsd(stop, find_seam(reporter_.source(), piece_.bytes(), stop.offset + 1));
        } else {
            const size_t stop = hand_back_ ? std::min(end, hand_back_->offset) : end;
            opencsd_->run(stop);
            credit(workspace_.funnel.opencsd, stop);
            if (!hand_back_ || stop != hand_back_->offset) continue;
            if (opencsd_->is_in_step()) {
                block_.emplace(reporter_, *hand_back_, memo_);
            } else {
                hand_back_ = find_seam(reporter_.source(), piece_.bytes(), stop);
            }
        }
    }
}

void PieceDecoder::hand_to_opencsd(Seam from, std::optional<Seam> until) {
    block_.reset();
    opencsd_ = std::make_unique<OpenCsdEngine>(reporter_, from);
    hand_back_ = until;
}

void PieceDecoder::credit(uint64_t& share, size_t end) { share += end - std::exchange(done_, end); }

}  // namespace cstrace::decode
