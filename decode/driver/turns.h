// The order in which to decode the pieces of one batch.
//
// A thread that moves between CPUs leaves its trace in several sources. Their frames reach the sink in time order, so
// taking turns in the order of the frames puts each thread's path back together.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "decode/driver/piece_decoder.h"
#include "decode/memory/mapping_resolver.h"

namespace cstrace::decode {

// Part of a piece in which one thread ran without a break.
struct Turn {
    uint64_t frame = 0;  // where it starts in the buffer
    size_t piece = 0;
    size_t end = 0;
    std::optional<uint64_t> time;  // of its first timestamp
};

// Never empty. A piece that is alone is one turn, unless its turns are wanted for their times.
std::vector<Turn> find_turns(const Batch& batch, bool needs_times);

// Decodes a batch a turn at a time.
class TurnDecoder {
public:
    // `batch` and `turns` must outlive this.
    TurnDecoder(WorkerState& worker, MappingResolver& resolver, Engine engine, const Batch& batch,
                std::span<const Turn> turns);

    // Every turn starts with its context, even if that has not changed.
    void take_next_turn();

private:
    void add_gaps(const std::vector<Gap>& gaps);

    WorkerState& worker_;
    MappingResolver& resolver_;
    Engine engine_;
    const Batch& batch_;
    std::span<const Turn> turns_;
    std::deque<PieceDecoder> decoders_;
    size_t taken_ = 0;
};

}  // namespace cstrace::decode
