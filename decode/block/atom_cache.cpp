#include "decode/block/atom_cache.h"

#include <sys/mman.h>

#include "base/error.h"
#include "decode/stream/address_forms.h"

namespace cstrace::decode {
namespace {

constexpr size_t table_size = 64;
constexpr size_t most_tables = 1 << 18;
constexpr size_t cache_bytes = most_tables * table_size * 8;

}  // namespace

void AtomCache::Unmap::operator()(Step* steps) const { ::munmap(steps, cache_bytes); }

// Only the pages that are used become resident.
AtomCache::AtomCache(Counter& counter) : counter_(counter), tables_(1) {
    static_assert(sizeof(Step) * most_tables * table_size == cache_bytes);
    void* memory =
        ::mmap(nullptr, cache_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail_errno("cannot reserve memory for decoding");
    ::madvise(memory, cache_bytes, MADV_HUGEPAGE);
    steps_.reset(static_cast<Step*>(memory));
}

uint64_t AtomCache::count_cached(Cursor& cursor, PacketReader& reader) {
    if (tables_.size() == most_tables) flush();
    Step* const steps = steps_.get();
    const uint8_t* at = reader.trace().data() + reader.offset();
    AddressHistory history = reader.history();
    Link link = cursor.awaits_address ? await_after(*cursor.node) : table_of(*cursor.node);
    uint64_t instructions = 0;

    const auto take_step = [&](Link table, const uint8_t* atoms) {
        Step& step = steps[table + *atoms % table_size];
        if (step.next == 0 && !learn_step(table, *atoms)) [[unlikely]]
            return false;
        link = step.next;
        instructions += step.instructions;
        at = atoms + 1;
        if (++step.count == 0) [[unlikely]]
            replay(&node_of(table), *atoms, uint64_t{1} << 16);
        return true;
    };
    for (;;) {
        if (is_atom_header(*at)) {
            if (link >= awaiting || !take_step(link, at)) [[unlikely]]
                break;
            continue;
        }
        // An address is taken together with the atoms after it, since a jump counts only once something runs there.
        const AddressForm& form = address_form_of(at);
        const uint8_t* const atoms = at + form.size;
        if (!is_atom_header(*atoms)) [[unlikely]]
            break;
        const uint64_t target = form.read(at, history);
        if (link >= awaiting) [[likely]] {
            const Jump jump{target, link, *atoms};
            Landing* landing = &jumps_.find(jump).value;
            if (landing->next == 0 && (landing = &learn_jump(jump))->next == 0) [[unlikely]]
                break;
            link = landing->next;
            instructions += landing->instructions;
            at = atoms + 1;
            ++landing->count;
        } else if (target != node_of(link).start() || !take_step(link, atoms)) {  // branch broadcast
            break;
        }
        history.push(target);
    }
    cursor = {&node_of(link), link >= awaiting};
    reader.history() = history;
    reader.move_to(at - reader.trace().data());
    counter_.add_instructions(instructions);
    return instructions;
}

// 0 if the atom cache is full.
AtomCache::Link AtomCache::table_of(Node& node) {
    if (node.steps == 0 && tables_.size() < most_tables) {
        node.steps = tables_.size() * table_size;
        tables_.push_back(&node);
    }
    return node.steps;
}

AtomCache::Link AtomCache::await_after(Node& branch) {
    if (branch.jumps == 0) {
        branch.jumps = awaiting + branches_.size();
        branches_.push_back(&branch);
    }
    return branch.jumps;
}

Node& AtomCache::node_of(Link link) const {
    return link >= awaiting ? *branches_[link - awaiting] : *tables_[link / table_size];
}

// Leads nowhere if the atoms do not fit the code.
AtomCache::Step AtomCache::walk(Node* node, uint8_t header) {
    uint64_t instructions = 0;
    Link next = 0;
    for (Atoms atoms = atoms_of(header); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        if (next != 0 || !node->allows(taken)) return {};
        instructions += node->block.instructions;
        if (node->block.last.indirect) {
            next = await_after(*node);
        } else {
            node = &node->graph->after(*node, taken);
        }
    }
    if (instructions > UINT16_MAX) return {};
    return {next != 0 ? next : table_of(*node), static_cast<uint16_t>(instructions), 0};
}

bool AtomCache::learn_step(Link table, uint8_t header) {
    const Step step = walk(&node_of(table), header);
    if (step.next == 0) return false;
    learnt_steps_.push_back(table + header % table_size);
    steps_.get()[learnt_steps_.back()] = step;
    return true;
}

AtomCache::Landing& AtomCache::learn_jump(Jump jump) {
    const Step step = walk(&node_of(jump.from).graph->at(jump.target), jump.atoms);
    return jumps_[jump] = {step.next, step.instructions};
}

void AtomCache::replay(Node* node, uint8_t header, uint64_t count) {
    for (Atoms atoms = atoms_of(header); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        counter_.add_runs(node->block, taken && node->block.last.is_branch(), count);
        node = node->next[taken ? 1 : 0];
    }
}

void AtomCache::flush() {
    for (const uint32_t step : learnt_steps_) {
        const uint16_t count = std::exchange(steps_.get()[step], {}).count;
        if (count != 0) replay(&node_of(step), etm::header::first_atom + step % table_size, count);
    }
    jumps_.for_each([this](const Jump& jump, const Landing& landing) {
        if (landing.count == 0) return;
        const Node& branch = node_of(jump.from);
        Node& target = branch.graph->at(jump.target);
        counter_.add_jumps(branch.block, target.block.start, landing.count);
        replay(&target, jump.atoms, landing.count);
    });
    for (Node* node : std::span(tables_).subspan(1)) node->steps = 0;
    for (Node* node : branches_) node->jumps = 0;
    tables_.resize(1);
    learnt_steps_.clear();
    branches_.clear();
    jumps_ = {};
}

}  // namespace cstrace::decode
