#pragma once

#include <memory>
#include <optional>

#include "decode/block/engine.h"
#include "decode/decoder.h"

namespace cstrace::decode {

class OpenCsdEngine;

// Whether the pieces for this engine should be cut with their speculation resolved.
bool resolves_speculation(Engine engine);

// Decodes one piece. Where the block engine stops short, OpenCSD takes over until the next split point, and each packet
// is reported by exactly one of them.
class PieceDecoder {
public:
    PieceDecoder(WorkerState& worker, const Piece& piece, std::vector<SpaceChoice> choices, Engine engine);
    ~PieceDecoder();

    // `end` is just after a packet that stands for instructions, or is the end of the piece.
    void advance(size_t end);
    void finish() { advance(piece_.bytes().size()); }

private:
    void hand_to_opencsd(SplitPoint from, std::optional<SplitPoint> until);
    void report_opencsd_limits();
    void credit(uint64_t& share, size_t end);

    WorkerState& worker_;
    const Piece& piece_;
    EventEmitter emitter_;
    size_t done_;
    std::optional<BlockEngine> block_;
    std::unique_ptr<OpenCsdEngine> opencsd_;
    std::optional<SplitPoint> hand_back_;
};

}  // namespace cstrace::decode
