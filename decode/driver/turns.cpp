#include "decode/driver/turns.h"

#include <algorithm>

#include "decode/stream/address_forms.h"

namespace cstrace::decode {
namespace {

// Passes over atoms and plain addresses, and leaves the reader's addresses wrong.
// Returns the offset after the last atoms, or 0.
size_t skip_branches(PacketReader& reader) {
    const uint8_t* const bytes = reader.trace().data();
    size_t offset = reader.offset();
    size_t after_atoms = 0;
    for (;;) {
        while (is_atom_header(bytes[offset])) after_atoms = ++offset;
        const size_t size = AddressPacket(bytes + offset).size();
        if (size == 0) break;
        offset += size;
    }
    reader.move_to(std::min(offset, reader.trace().size()));
    return after_atoms;
}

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
        after_instructions = std::max(after_instructions, skip_branches(reader));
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

}  // namespace

std::vector<Turn> find_turns(const Batch& batch, bool needs_times) {
    if (batch.size == 0) return {Turn{}};
    if (batch.size == 1 && !needs_times) return {Turn{.end = batch.pieces().front().bytes().size()}};
    std::vector<Turn> turns;
    for (size_t index = 0; index < batch.size; ++index) add_turns(batch.pieces()[index], index, turns);
    std::ranges::stable_sort(turns, {}, &Turn::frame);
    return turns;
}

TurnDecoder::TurnDecoder(WorkerState& worker, MappingResolver& resolver, Engine engine, const Batch& batch,
                         std::span<const Turn> turns)
    : worker_(worker), resolver_(resolver), engine_(engine), batch_(batch), turns_(turns) {}

void TurnDecoder::take_next_turn() {
    worker_.announced = {};
    if (taken_ == 0) {
        for (const Piece& piece : batch_.pieces())
            decoders_.emplace_back(worker_, piece, resolver_.resolve(piece), engine_);
        add_gaps(batch_.gaps_before);
    }
    const Turn& turn = turns_[taken_++];
    if (!decoders_.empty()) decoders_[turn.piece].advance(turn.end);
    if (taken_ == turns_.size()) add_gaps(batch_.gaps_after);
}

void TurnDecoder::add_gaps(const std::vector<Gap>& gaps) {
    for (const Gap& gap : gaps) worker_.add_gap(gap);
}

}  // namespace cstrace::decode
