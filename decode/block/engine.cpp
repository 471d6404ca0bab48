#include "decode/block/engine.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

bool traces_waits(const tracefile::Source& source) {
    return etm::version_of(source.protocol, source.registers) >= etm::version::etmv4_3 &&
           etm::idr2::wfxmode.of(source.registers.idr2) != 0;
}

// Whether the atoms can be walked from `node`, with nothing after an indirect branch.
bool fits(Node* node, Atoms atoms) {
    for (; atoms.count != 0 && !node->is_missing(); --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        while (node->runs_on) node = &node->graph->after(*node, false);
        if (!node->allows(taken)) return false;
        if (node->block.last.indirect) return atoms.count == 1;
        node = &node->graph->after(*node, taken);
    }
    return true;
}

}  // namespace

bool BlockEngine::can_decode(const tracefile::Source& source) {
    return has_whole_path(source) && (source.core == tracefile::Core::v8a || source.core == tracefile::Core::v8r);
}

BlockEngine::BlockEngine(EventEmitter& emitter, SplitPoint start)
    : BlockEngine(emitter, PacketReader(emitter.source(), emitter.piece().bytes(), start.sync)) {
    reports_from_ = start.offset;
    restart_ = last_sync_ = start.sync;
    sync_ = Sync::awaited;
}

BlockEngine::BlockEngine(EventEmitter& emitter, const PacketReader& reader)
    : emitter_(emitter),
      reader_(reader),
      waits_take_atoms_(traces_waits(emitter.source())),
      counts_cycles_((emitter.source().registers.config & etm::config::cycle_counts) != 0) {
    emitter_.forget_context();
    if (!traces_every_target(emitter.source())) returns_.emplace();
}

bool BlockEngine::run(size_t end) {
    while (reader_.offset() < end) {
        emitter_.set_muted(reader_.offset() < reports_from_);
        // The atom cache keeps no return stack.
        if (!returns_ && reader_.offset() >= reports_from_ && follow_cached(end)) continue;
        packet_start_ = reader_.offset();
        if (packet_start_ < end && !step(reader_.next(), packet_start_)) return false;
    }
    return true;
}

SplitPoint BlockEngine::stopping_point() const {
    const size_t offset = std::max(packet_start_, reports_from_);
    return {restart_for(offset), offset};
}

// The latest sync from which another decoder would be in step by `offset`.
size_t BlockEngine::restart_for(size_t offset) const {
    return find_split_point(emitter_.source(), reader_.trace().first(offset), last_sync_) ? last_sync_ : restart_;
}

// Nearly all packets are atoms or plain addresses, which the atom cache takes as step() would. Returns whether it
// should be asked again before step() is.
bool BlockEngine::follow_cached(size_t end) {
    // The atom cache looks for a branch's target in the branch's own graph.
    const bool awaits = position_ == Position::awaited && branched_from_ != nullptr && branched_from_->graph == graph_;
    if (!awaits && position_ != Position::known) return false;
    AtomCache& cache = emitter_.atom_cache();
    AtomCache::Cursor cursor{awaits ? branched_from_ : node_, awaits};
    const size_t start = reader_.offset();
    // Counts do not tell which run a cycle count follows.
    const bool counts = cache.can_count() && !counts_cycles_;
    if (counts) {
        if (!emitter_.begin_event()) return false;
        emitter_.add_instructions(cache.count_cached(cursor, reader_));
    } else {
        const GroupedRuns groups = cache.group_cached(cursor, reader_, end);
        if (groups.ids.empty()) return false;
        emitter_.groups(groups);
    }
    node_ = cursor.node;
    branched_from_ = cursor.awaits_address ? cursor.node : nullptr;
    position_ = cursor.awaits_address ? Position::awaited : Position::known;
    return !counts && reader_.offset() - start >= GroupedRuns::most_groups;
}

bool BlockEngine::step(const ParsedPacket& packet, size_t offset) {
    if (packet.thumb) return false;
    switch (packet.kind) {
    case PacketKind::sync:
        restart_ = restart_for(offset);
        last_sync_ = offset;
        if (sync_ == Sync::awaited) sync_ = Sync::seen;
        return true;
    case PacketKind::trace_info:
        if (sync_ == Sync::seen) sync_ = Sync::complete;
        counts_cycles_ |= reader_.counts_cycles();
        return true;
    case PacketKind::ignorable:
    case PacketKind::end: return true;
    default: break;
    }
    if (sync_ != Sync::complete) return packet.kind != PacketKind::unknown && packet.kind != PacketKind::discard;
    switch (packet.kind) {
    case PacketKind::atoms: return take_atoms(atoms_of(packet.value));
    case PacketKind::address_context: return take_address_context(packet, offset);
    case PacketKind::exception: return take_exception(packet, offset);
    case PacketKind::source_address: return take_source_address(packet.value);
    case PacketKind::timestamp: emitter_.timestamp(packet.value); return true;
    case PacketKind::cycles: emitter_.cycles(packet.value); return true;
    case PacketKind::overflow: take_overflow(); return true;
    case PacketKind::trace_on:
        branched_from_ = nullptr;
        if (position_ == Position::known) position_ = Position::provisional;
        if (returns_) returns_->clear();
        skipped_calls_in_ = nullptr;
        emitter_.trace_on();
        return true;
    default: return false;
    }
}

bool BlockEngine::take_atoms(Atoms atoms) {
    if (is_last_word(reader_.history().recent(0))) return false;
    if (returns_) {
        for (; atoms.count != 0; --atoms.count, atoms.bits >>= 1) take_atom_with_return_stack((atoms.bits & 1) != 0);
        return true;
    }
    if (graph_ == nullptr || position_ == Position::unknown || position_ == Position::lost) return true;
    if (position_ == Position::awaited || !fits(node_, atoms)) return false;
    arrive();
    for (; atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        if (node_->is_missing()) {
            emitter_.missing(*node_->absence);
            position_ = Position::lost;
            return true;
        }
        run_on();
        run_node((atoms.bits & 1) != 0);
    }
    return true;
}

void BlockEngine::take_atom_with_return_stack(bool taken) {
    if (position_ == Position::awaited) pop_return_stack();
    if (graph_ == nullptr || position_ == Position::unknown || position_ == Position::lost) return returns_->clear();
    arrive();
    run_on();
    if (node_->allows(taken)) {
        run_node(taken);
    } else if (node_->block.last.flow == disasm::Flow::none) {
        if (!node_->is_missing()) emitter_.run(node_->block, false);
        skipped_calls_in_ = node_->absence;
        emitter_.missing(*node_->absence);
        node_ = &graph_->at(node_->end());
        lose_path(Position::lost);
    } else {
        emitter_.run(node_->block, false);
        emitter_.impossible_path(*node_->block.start.binary);
        lose_path(Position::unknown);
    }
}

// A P0 element has followed an indirect branch with no address between them.
void BlockEngine::pop_return_stack() {
    // An indirect call both pops and pushes. That needs a call to a return address, and no trace at hand shows the
    // order.
    const bool is_call = branched_from_ != nullptr && branched_from_->block.last.flow == disasm::Flow::call;
    if (const std::optional<uint64_t> target = is_call ? std::nullopt : returns_->pop()) {
        node_ = &graph_->at(*target);
        position_ = Position::provisional;
        return;
    }
    if (skipped_calls_in_ != nullptr) {
        emitter_.missing(*skipped_calls_in_);
    } else {
        emitter_.lost({GapCause::unsynchronised, emitter_.source().sink,
                       "a branch took its target from the return stack, and the call is not in the trace"});
    }
    lose_path(Position::unknown);
}

// Until the next address, calls and returns go unseen.
void BlockEngine::lose_path(Position position) {
    position_ = position;
    branched_from_ = nullptr;
    returns_->clear();
}

bool BlockEngine::take_address_context(const ParsedPacket& packet, size_t offset) {
    if (packet.has_address && position_ == Position::known && packet.value != node_->start()) return false;
    if (packet.has_context && !switch_context(offset)) return false;
    if (!packet.has_address) return true;
    address_ = packet.value;
    if (graph_ != nullptr) node_ = &graph_->at(address_);
    if (position_ != Position::known) position_ = Position::provisional;
    return true;
}

bool BlockEngine::switch_context(size_t offset) {
    if (!reader_.pe().aarch64) return false;
    emitter_.set_context(reader_.pe(), offset);
    graph_ = &emitter_.blocks().graph(*emitter_.space(), waits_take_atoms_);
    if (position_ != Position::unknown) node_ = &graph_->at(node_ != nullptr ? node_->start() : address_);
    return true;
}

bool BlockEngine::take_exception(const ParsedPacket& packet, size_t offset) {
    const uint64_t preferred_return = packet.value;
    if (packet.address_is_target ? !take_address_context(packet, offset) : packet.has_context) return false;
    if (graph_ == nullptr) return true;
    if (returns_ && position_ == Position::awaited) pop_return_stack();
    if (returns_ && position_ == Position::unknown) {
        emitter_.exception(packet.exception, preferred_return);
        return true;
    }
    if (position_ == Position::unknown || position_ == Position::awaited) return false;

    const uint64_t size = preferred_return - node_->start();
    if (size == 0) {
        arrive();
    } else if (node_->is_missing()) {
        arrive();
        emitter_.missing_up_to_exception(*node_->absence);
        position_ = Position::lost;
    } else {
        const bool can_include_last = node_->block.last.flow == disasm::Flow::none;
        if (position_ == Position::lost || size > node_->block.size - (can_include_last ? 0 : 4)) return false;
        const SpanBlock& part = emitter_.blocks().of({emitter_.space(), node_->start(), preferred_return});
        if (packet.is_system_call() && !part.ends_in_system_call) return false;
        arrive();
        emitter_.run(part.block, false);
        node_ = &graph_->at(preferred_return);
    }
    if (position_ != Position::lost) position_ = Position::provisional;
    emitter_.exception(packet.exception, preferred_return);
    return true;
}

// The branch at `address` was taken, and none before it.
bool BlockEngine::take_source_address(uint64_t address) {
    if (returns_ && position_ == Position::awaited) pop_return_stack();
    if (graph_ == nullptr || (position_ != Position::known && position_ != Position::provisional)) return false;
    Node* last = node_;
    while (last->end() <= address && last->allows(false)) last = &graph_->after(*last, false);
    if (last->end() != address + 4 || !last->allows(true)) return false;
    arrive();
    while (node_ != last) run_node(false);
    run_node(true);
    return true;
}

void BlockEngine::take_overflow() {
    emitter_.lost({GapCause::overflow, emitter_.source().sink});
    emitter_.forget_context();
    sync_ = Sync::awaited;
    position_ = Position::unknown;
    graph_ = nullptr;
    node_ = branched_from_ = nullptr;
    if (returns_) returns_->clear();
}

// Goes through code that continues in the next region, as far as the node that takes the next atom.
void BlockEngine::run_on() {
    for (; node_->runs_on; node_ = &graph_->after(*node_, false)) emitter_.run(node_->block, false);
}

void BlockEngine::run_node(bool taken) {
    emitter_.run(node_->block, taken && node_->block.last.is_branch());
    if (returns_ && taken && node_->block.last.flow == disasm::Flow::call) returns_->push(node_->end());
    if (node_->block.last.indirect) {
        branched_from_ = node_;
        position_ = Position::awaited;
    } else {
        node_ = &graph_->after(*node_, taken);
        position_ = Position::known;
    }
}

// Like OpenCSD, tell of a target only once something happens there: a filter may end the trace first.
void BlockEngine::arrive() {
    if (branched_from_ != nullptr) emitter_.target(std::exchange(branched_from_, nullptr)->block, node_->block.start);
}

}  // namespace cstrace::decode
