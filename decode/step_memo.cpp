#include "decode/step_memo.h"

#include <sys/mman.h>

#include "base/error.h"

namespace cstrace::decode {
namespace {

constexpr size_t table_size = 64;
constexpr size_t most_tables = 1 << 18;
constexpr size_t memo_bytes = most_tables * table_size * 8;

// How to read an A64 address packet without a branch on its kind, which no predictor could foresee.
struct alignas(32) AddressForm {
    uint64_t kept = 0;      // the bits that come from an earlier address
    uint64_t in_place = 0;  // the payload's bits that need no shift
    uint32_t shifted = 0;   // the address's bits that come from the payload's first two bytes
    uint32_t size = 0;      // 0 for any other packet
    uint32_t age = 0;       // of the earlier address
};

// By the header, and then the top bit of the next byte.
constexpr auto address_forms = [] {
    constexpr uint64_t all = ~uint64_t{0};
    std::array<AddressForm, 2 * 0xc0> forms{};
    for (const size_t top_bit : {0, 1}) {
        for (uint32_t age = 0; age < 3; ++age) forms[2 * (0x90 + age) + top_bit] = {all, 0, 0, 1, age};
        forms[2 * 0x95 + top_bit] =
            top_bit == 0 ? AddressForm{all << 9, 0, 0x1fc, 2} : AddressForm{all << 17, 0, 0x1fffc, 3};
        forms[2 * 0x9a + top_bit] = {all << 32, 0xffff0000, 0xfffc, 5};
        forms[2 * 0x9d + top_bit] = {0, all << 16, 0xfffc, 9};
    }
    return forms;
}();

uint64_t read_address(const AddressForm& form, uint64_t payload, const AddressHistory& history) {
    const uint64_t shifted = (payload & 0x7f) << 2 | (payload & 0xff00) << 1;
    return (history.recent(form.age) & form.kept) | (payload & form.in_place) | (shifted & form.shifted);
}

}  // namespace

void StepMemo::Unmap::operator()(Step* steps) const { ::munmap(steps, memo_bytes); }

// Only the pages that are used become resident.
StepMemo::StepMemo(Counter& counter) : counter_(counter), tables_(1) {
    static_assert(sizeof(Step) * most_tables * table_size == memo_bytes);
    void* memory =
        ::mmap(nullptr, memo_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail_errno("cannot reserve memory for decoding");
    ::madvise(memory, memo_bytes, MADV_HUGEPAGE);
    steps_.reset(static_cast<Step*>(memory));
}

uint64_t StepMemo::race(Place& place, PacketReader& reader) {
    if (tables_.size() == most_tables) flush();
    Step* const steps = steps_.get();
    const uint8_t* at = reader.trace().data() + reader.offset();
    AddressHistory history = reader.history();
    Link link = place.awaits_address ? await_after(*place.node) : table_of(*place.node);
    uint64_t instructions = 0;

    const auto take_step = [&](Link table, const uint8_t* atoms) {
        Step& step = steps[table + *atoms % table_size];
        if (step.next == 0 && !learn_step(table, *atoms)) [[unlikely]]
            return false;
        link = step.next;
        instructions += step.instructions;
        at = atoms + 1;
        if (++step.count == 0) [[unlikely]]
            replay(table + *atoms % table_size, uint64_t{1} << 16);
        return true;
    };
    for (;;) {
        if (is_atom_header(*at)) {
            if (link >= awaiting || !take_step(link, at)) [[unlikely]]
                break;
            continue;
        }
        // An address is taken together with the atoms after it, since a jump counts only once something runs there.
        const AddressForm& form = address_forms[2 * at[0] + (at[1] >> 7)];
        const uint8_t* const atoms = at + form.size;
        if (!is_atom_header(*atoms)) [[unlikely]]
            break;
        const uint64_t target = read_address(form, load<uint64_t>(at + 1), history);
        if (link >= awaiting) [[likely]] {
            const Link from = link;
            Landing* landing = &jumps_.find({target, from}).value;
            if (landing->next == 0 && (landing = &learn_jump({target, from}))->next == 0) [[unlikely]]
                break;
            if (!take_step(landing->next, atoms)) [[unlikely]]
                break;
            if (++landing->count == 0) [[unlikely]]
                count_jump({target, from}, uint64_t{1} << 32);
        } else if (target != node_of(link).start() || !take_step(link, atoms)) {  // branch broadcast
            break;
        }
        history.push(target);
    }
    place = {&node_of(link), link >= awaiting};
    reader.history() = history;
    reader.move_to(at - reader.trace().data());
    counter_.add_instructions(instructions);
    return instructions;
}

// 0 if the memo is full.
StepMemo::Link StepMemo::table_of(Node& node) {
    if (node.steps == 0 && tables_.size() < most_tables) {
        node.steps = tables_.size() * table_size;
        tables_.push_back(&node);
    }
    return node.steps;
}

StepMemo::Link StepMemo::await_after(Node& branch) {
    if (branch.jumps == 0) {
        branch.jumps = awaiting + branches_.size();
        branches_.push_back(&branch);
    }
    return branch.jumps;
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
            next = await_after(*node);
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

StepMemo::Landing& StepMemo::learn_jump(Jump jump) {
    Node& node = node_of(jump.from).graph->at(jump.target);
    return jumps_[jump] = {node.is_missing() ? 0 : table_of(node)};
}

void StepMemo::count_jump(Jump jump, uint64_t count) {
    counter_.add_jumps(node_of(jump.from).block, node_of(jumps_.find(jump).value.next).block.start, count);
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
    jumps_.for_each([this](const Jump& jump, const Landing& landing) {
        if (landing.count != 0) count_jump(jump, landing.count);
    });
    for (Node* node : std::span(tables_).subspan(1)) node->steps = 0;
    for (Node* node : branches_) node->jumps = 0;
    tables_.resize(1);
    learnt_steps_.clear();
    branches_.clear();
    jumps_ = {};
}

}  // namespace cstrace::decode
