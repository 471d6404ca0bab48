#include "decode/step_memo.h"

#include <sys/mman.h>

#include "base/error.h"

namespace cstrace::decode {
namespace {

constexpr size_t table_size = 64;
constexpr size_t most_tables = 1 << 18;
constexpr size_t memo_bytes = most_tables * table_size * 8;
constexpr size_t first_jump_slots = 1 << 12;

// How to read an A64 address packet without a branch on its kind, which no predictor could foresee.
struct AddressForm {
    uint64_t kept = 0;  // the bits that come from an earlier address
    uint32_t size = 0;  // 0 for any other packet
    uint32_t age = 0;   // of that address
};

// By header, then by the top bit of the next byte.
constexpr auto address_forms = [] {
    std::array<std::array<AddressForm, 2>, 256> forms{};
    for (uint32_t age = 0; age < 3; ++age) forms[0x90 + age].fill({~uint64_t{0}, 1, age});
    forms[0x95] = {AddressForm{~uint64_t{0} << 9, 2}, AddressForm{~uint64_t{0} << 17, 3}};
    forms[0x9a].fill({~uint64_t{0} << 32, 5});
    forms[0x9d].fill({0, 9});
    return forms;
}();

uint64_t read_address(const AddressForm& form, uint64_t payload, const AddressHistory& history) {
    const uint64_t upper = form.size > 3 ? payload & ~uint64_t{0xffff} : (payload & 0x8000) << 1;
    const uint64_t bits = (payload & 0x7f) << 2 | (payload & 0x7f00) << 1 | upper;
    return (history.recent(form.age) & form.kept) | (bits & ~form.kept);
}

}  // namespace

void StepMemo::Unmap::operator()(Step* steps) const { ::munmap(steps, memo_bytes); }

// Only the pages that are used become resident.
StepMemo::StepMemo(Counter& counter) : counter_(counter), tables_(1), jumps_(first_jump_slots) {
    static_assert(sizeof(Step) * most_tables * table_size == memo_bytes);
    void* memory =
        ::mmap(nullptr, memo_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail_errno("cannot reserve memory for decoding");
    ::madvise(memory, memo_bytes, MADV_HUGEPAGE);
    steps_.reset(static_cast<Step*>(memory));
}

inline StepMemo::Jump& StepMemo::find_jump(Link from, uint64_t target) {
    const size_t mask = jumps_.size() - 1;
    for (size_t slot = ((target + (uint64_t{from} << 20)) * 0x9e3779b97f4a7c15) >> 36;; ++slot) {
        Jump& jump = jumps_[slot & mask];
        if ((jump.target == target && jump.from == from) || jump.from == 0) return jump;
    }
}

StepMemo::Stop StepMemo::race(Node& node, PacketReader& reader, size_t end_offset) {
    if (tables_.size() == most_tables) flush();
    Step* const steps = steps_.get();
    const uint8_t* at = reader.trace().data() + reader.offset();
    const uint8_t* const end = reader.trace().data() + end_offset;
    AddressHistory history = reader.history();
    Link link = table_of(node);
    uint64_t instructions = 0;
    Node* uncounted_branch = nullptr;

    while (at < end) {
        if (is_atom_header(*at)) {
            if (link >= awaiting) break;
            Step& step = steps[link + *at % table_size];
            if (step.next == 0 && !learn_step(link, *at)) [[unlikely]]
                break;
            if (++step.count == 0) [[unlikely]]
                replay(&step - steps, 1 << 16);
            instructions += step.instructions;
            link = step.next;
            ++at;
            continue;
        }
        const auto payload = load<uint64_t>(at + 1);
        const AddressForm& form = address_forms[*at][payload >> 7 & 1];
        if (form.size == 0 || at + form.size >= end) [[unlikely]]
            break;
        const uint64_t target = read_address(form, payload, history);
        if (link < awaiting) [[unlikely]] {  // branch broadcast
            if (target != node_of(link).start()) break;
            history.push(target);
            at += form.size;
            continue;
        }
        Jump* jump = &find_jump(link, target);
        if (jump->from == 0) [[unlikely]]
            jump = &learn_jump(link, target);
        if (jump->next == 0) [[unlikely]]
            break;
        history.push(target);
        at += form.size;
        link = jump->next;
        // The jump counts only once something runs at its target.
        if (!is_atom_header(*at) || (steps[link + *at % table_size].next == 0 && !learn_step(link, *at))) [[unlikely]] {
            uncounted_branch = &node_of(jump->from);
            break;
        }
        ++jump->count;
    }
    reader.history() = history;
    reader.move_to(at - reader.trace().data());
    counter_.add_instructions(instructions);
    return {&node_of(link), link >= awaiting, uncounted_branch, instructions};
}

// 0 if the memo is full.
StepMemo::Link StepMemo::table_of(Node& node) {
    if (node.steps == 0 && tables_.size() < most_tables) {
        node.steps = tables_.size() * table_size;
        tables_.push_back(&node);
    }
    return node.steps;
}

Node& StepMemo::node_of(Link link) const {
    return link >= awaiting ? *branches_[link - awaiting] : *tables_[link / table_size];
}

bool StepMemo::learn_step(Link table, uint8_t header) {
    Node* node = &node_of(table);
    uint64_t instructions = 0;
    Link next = 0;
    for (Atoms atoms = atoms_of(header); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        if (next != 0 || !node->allows(taken)) return false;
        instructions += node->block.instructions;
        if (node->block.last.indirect) {
            if (node->jumps == 0) {
                node->jumps = awaiting + branches_.size();
                branches_.push_back(node);
            }
            next = node->jumps;
        } else {
            node = &node->graph->after(*node, taken);
        }
    }
    if (next == 0) next = table_of(*node);
    if (next == 0 || instructions > UINT16_MAX) return false;
    learnt_steps_.push_back(table + header % table_size);
    steps_.get()[learnt_steps_.back()] = {next, static_cast<uint16_t>(instructions), 0};
    return true;
}

StepMemo::Jump& StepMemo::learn_jump(Link from, uint64_t target) {
    if (++jumps_used_ > jumps_.size() / 4) {
        for (const Jump& jump : std::exchange(jumps_, std::vector<Jump>(2 * jumps_.size()))) {
            if (jump.from != 0) find_jump(jump.from, jump.target) = jump;
        }
    }
    Node& node = node_of(from).graph->at(target);
    return find_jump(from, target) = {target, from, node.is_missing() ? 0 : table_of(node)};
}

void StepMemo::replay(uint32_t step, uint64_t count) {
    Node* node = &node_of(step);
    for (Atoms atoms = atoms_of(0xc0 + step % table_size); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
        const bool taken = (atoms.bits & 1) != 0;
        counter_.add_runs(node->block, taken && node->block.last.is_branch(), count);
        node = node->next[taken ? 1 : 0];
    }
}

void StepMemo::flush() {
    for (const uint32_t step : learnt_steps_) {
        if (const uint16_t count = std::exchange(steps_.get()[step], {}).count; count != 0) replay(step, count);
    }
    for (const Jump& jump : jumps_) {
        if (jump.count != 0) counter_.add_jumps(node_of(jump.from).block, node_of(jump.next).block.start, jump.count);
    }
    for (Node* node : std::span(tables_).subspan(1)) node->steps = 0;
    for (Node* node : branches_) node->jumps = 0;
    tables_.resize(1);
    learnt_steps_.clear();
    branches_.clear();
    jumps_.assign(first_jump_slots, {});
    jumps_used_ = 0;
}

}  // namespace cstrace::decode
