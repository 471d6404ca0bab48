#include "decode/block/atom_cache.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "decode/stream/address_forms.h"

namespace cstrace::decode {
namespace {

constexpr size_t table_size = 64;
constexpr size_t most_tables = 1 << 18;
constexpr size_t cache_bytes = most_tables * table_size * 8;

// A tally for counting has the instructions in its low half. Its high half wraps round to 0 at `one_more`.
constexpr uint32_t one_more = 1 << 16;

// A few headers are far commoner than the rest. At the same place in every table, their steps would all compete for a
// few sets of the processor's cache, so the low bits of each table's link shuffle its lines.
uint32_t new_link(size_t number) { return number * table_size + (number >> 3 ^ number >> 7) % 8 * 8; }
uint32_t index_of(uint32_t link, uint8_t header) { return link ^ (header % table_size); }
uint8_t header_of(uint32_t index) {
    return etm::header::first_atom + (index ^ new_link(index / table_size % most_tables)) % table_size;
}

}  // namespace

void AtomCache::Unmap::operator()(Step* steps) const { ::munmap(steps, cache_bytes); }

// Only the pages that are used become resident.
AtomCache::AtomCache(GroupTable& groups, Counter* counter) : groups_(groups), counter_(counter), tables_(1) {
    static_assert(sizeof(Step) * most_tables * table_size == cache_bytes);
    void* memory =
        ::mmap(nullptr, cache_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail_errno("cannot reserve memory for decoding");
    ::madvise(memory, cache_bytes, MADV_HUGEPAGE);
    steps_.reset(static_cast<Step*>(memory));
}

template <AtomCache::Use use>
uint64_t AtomCache::follow(Cursor& cursor, PacketReader& reader, size_t end) {
    if (use_ != use || tables_.size() == most_tables || branches_.size() == most_tables) flush();
    use_ = use;
    Step* const steps = steps_.get();
    const uint8_t* at = reader.trace().data() + reader.offset();
    const uint8_t* const stop = reader.trace().data() + end;
    AddressHistory::Borrowed history(reader.history());
    Link link = cursor.awaits_address ? await_after(*cursor.node) : table_of(*cursor.node);
    uint64_t instructions = 0;
    uint32_t* ids = ids_.data();

    // Returns whether the step's count has wrapped round.
    const auto take = [&](Step& step, const uint8_t* atoms) {
        link = step.next;
        at = atoms + 1;
        if constexpr (use == Use::counting) {
            instructions += step.tally % one_more;
            return __builtin_add_overflow(step.tally, one_more, &step.tally);
        } else {
            *ids++ = step.tally;
            return false;
        }
    };
    const auto take_step = [&](Link table, const uint8_t* atoms) {
        Step& step = steps[index_of(table, *atoms)];
        if (step.next == 0 && !learn_step(table, *atoms)) [[unlikely]]
            return false;
        if (take(step, atoms)) [[unlikely]]
            carry(index_of(table, *atoms));
        return true;
    };
    while (use == Use::counting || at < stop) {
        if (is_atom_header(*at)) {
            if (link >= awaiting || !take_step(link, at)) [[unlikely]]
                break;
            continue;
        }
        // An address is taken together with the atoms after it, since a jump counts only once something runs there.
        const AddressPacket packet(at);
        const uint8_t* const atoms = at + packet.size();
        if (!is_atom_header(*atoms)) [[unlikely]]
            break;
        const uint64_t target = packet.read(history);
        if (link >= awaiting) [[likely]] {
            const Jump jump{target, index_of(link, *atoms)};
            Step* step = &jumps_.find(jump).value;
            if (step->next == 0 && (step = &learn_jump(jump))->next == 0) [[unlikely]]
                break;
            if (take(*step, atoms)) [[unlikely]]
                carry(jump);
        } else if (target != node_of(link).start() || !take_step(link, atoms)) {  // branch broadcast
            break;
        }
        history.push(target);
    }
    cursor = {&node_of(link), link >= awaiting};
    reader.move_to(at - reader.trace().data());
    id_count_ = ids - ids_.data();
    return instructions;
}

uint64_t AtomCache::count_cached(Cursor& cursor, PacketReader& reader) {
    const uint64_t instructions = follow<Use::counting>(cursor, reader, reader.trace().size());
    counter_->add_instructions(instructions);
    return instructions;
}

// Each group takes at least a byte, so one limit does for the trace and for the IDs. An `end` that is no limit of the
// IDs lies just after atoms, and so never between an address and the atoms that go with it.
GroupedRuns AtomCache::group_cached(Cursor& cursor, PacketReader& reader, size_t end) {
    follow<Use::grouping>(cursor, reader, std::min(end, reader.offset() + ids_.size()));
    uint64_t instructions = 0;
    for (const uint32_t id : std::span(ids_).first(id_count_)) instructions += groups_.instructions_of(id);
    return {{ids_.data(), id_count_}, groups_.all(), instructions};
}

// 0 if the atom cache is full.
AtomCache::Link AtomCache::table_of(Node& node) {
    if (node.steps == 0 && tables_.size() < most_tables) {
        node.steps = new_link(tables_.size());
        tables_.push_back(&node);
    }
    return node.steps;
}

// Likewise.
AtomCache::Link AtomCache::await_after(Node& branch) {
    if (branch.jumps == 0 && branches_.size() < most_tables) {
        branch.jumps = awaiting + new_link(branches_.size());
        branches_.push_back(&branch);
    }
    return branch.jumps;
}

Node& AtomCache::node_of(Link link) const {
    return link >= awaiting ? *branches_[(link - awaiting) / table_size] : *tables_[link / table_size];
}

// Leads nowhere if the atoms do not fit the code.
AtomCache::Step AtomCache::walk(Node* node, uint8_t header, const Block* branched_from) {
    std::array<const Block*, most_atoms> blocks;
    RunGroup group{blocks.data(), branched_from};
    uint64_t instructions = 0;
    Link next = 0;
    for (Atoms atoms = atoms_of(header); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        if (next != 0 || !node->allows(taken)) return {};
        instructions += node->block.instructions;
        group.taken |= (taken && node->block.last.is_branch() ? 1 : 0) << group.size;
        blocks[group.size++] = &node->block;
        if (node->block.last.indirect) {
            next = await_after(*node);
            if (next == 0) return {};
        } else {
            node = &node->graph->after(*node, taken);
        }
    }
    if (instructions >= one_more) return {};
    group.instructions = instructions;
    return {next != 0 ? next : table_of(*node), use_ == Use::counting ? group.instructions : groups_.id_of(group)};
}

bool AtomCache::learn_step(Link table, uint8_t header) {
    const Step step = walk(&node_of(table), header, nullptr);
    if (step.next == 0) return false;
    learnt_steps_.push_back(index_of(table, header));
    steps_.get()[learnt_steps_.back()] = step;
    return true;
}

AtomCache::Step& AtomCache::learn_jump(Jump jump) {
    const Node& branch = node_of(jump.step);
    Node& target = branch.graph->at(jump.target);
    const Step step = walk(&target, header_of(jump.step), &branch.block);
    if (step.next != 0) learnt_jumps_.emplace_back(jump, &target);
    return jumps_[jump] = step;
}

void AtomCache::replay_step(Node* node, uint8_t header, uint64_t count) {
    for (Atoms atoms = atoms_of(header); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        counter_->add_runs(node->block, taken && node->block.last.is_branch(), count);
        node = node->next[taken ? 1 : 0];
    }
}

void AtomCache::replay_jump(Jump jump, Node& target, uint64_t count) {
    counter_->add_jumps(node_of(jump.step).block, target.block.start, count);
    replay_step(&target, header_of(jump.step), count);
}

void AtomCache::carry(uint32_t step) { replay_step(&node_of(step), header_of(step), one_more); }

void AtomCache::carry(Jump jump) { replay_jump(jump, node_of(jump.step).graph->at(jump.target), one_more); }

void AtomCache::flush() {
    const auto count_of = [this](const Step& step) { return use_ == Use::counting ? step.tally / one_more : 0; };
    for (const uint32_t step : learnt_steps_) {
        const uint32_t count = count_of(std::exchange(steps_.get()[step], {}));
        if (count != 0) replay_step(&node_of(step), header_of(step), count);
    }
    // Nodes lie in memory in the order in which they were learnt, so that order is much quicker than the map's.
    for (const auto& [jump, target] : learnt_jumps_) {
        if (const uint32_t count = count_of(jumps_.find(jump).value); count != 0) replay_jump(jump, *target, count);
    }
    for (Node* node : std::span(tables_).subspan(1)) node->steps = 0;
    for (Node* node : branches_) node->jumps = 0;
    tables_.resize(1);
    learnt_steps_.clear();
    learnt_jumps_.clear();
    branches_.clear();
    jumps_ = {};
}

}  // namespace cstrace::decode
