// Finds each block of code once, however often it runs.
#pragma once

#include <array>
#include <map>
#include <memory_resource>
#include <utility>

#include "base/flat_map.h"
#include "decode/memory/address_space.h"

namespace cstrace::decode {

class Blocks;
class Graph;

// Some trace units call even an unconditional branch not taken, if it goes to the next instruction.
inline bool can_fall_through(const Block& block) {
    return block.last.conditional || !block.last.is_branch() ||
           (block.has_fixed_target() && block.last.target == block.end());
}

// The A64 instructions from one address up to the next that takes an atom.
struct Node {
    std::array<Node*, 2> next{};  // by atom; see Graph::after()
    std::array<bool, 2> allowed{};
    Block block;                   // no instructions if the code is missing, and Flow::none if the code ends first
    const Gap* absence = nullptr;  // why, in both cases
    Graph* graph = nullptr;
    uint32_t steps = 0;  // AtomCache's link to its table
    uint32_t jumps = 0;  // and to its targets

    uint64_t start() const { return block.start.runtime_address(); }
    uint64_t end() const { return start() + block.size; }
    bool is_missing() const { return block.instructions == 0; }

    // False if the trace cannot be of this code, or if the node takes no atom at all.
    bool allows(bool taken) const { return allowed[taken ? 1 : 0]; }
};

// The blocks of one address space, linked as the trace passes through them.
class Graph {
public:
    Graph(const AddressSpace& space, bool waits_take_atoms, Blocks& owner)
        : space_(space), waits_take_atoms_(waits_take_atoms), owner_(owner) {}

    Node& at(uint64_t address) {
        Node*& node = nodes_[{address | 1}];  // no packet can set that bit
        return node != nullptr ? *node : *(node = &discover(address));
    }
    // For a node that allows the atom and is no indirect branch.
    Node& after(Node& node, bool taken) {
        Node*& next = node.next[taken ? 1 : 0];
        if (next == nullptr) {
            next = &at(taken && node.block.last.is_branch() ? node.block.target.runtime_address() : node.end());
        }
        return *next;
    }

private:
    Node& discover(uint64_t address);

    const AddressSpace& space_;
    bool waits_take_atoms_;
    Blocks& owner_;
    FlatMap<WordKey, Node*> nodes_;
};

// A run of instructions as OpenCSD or an exception delimits it.
struct Span {
    const AddressSpace* space = nullptr;
    uint64_t start = 0;
    uint64_t end = 0;
    disasm::Isa isa = disasm::Isa::a64;
    bool condition_failed = false;

    uint64_t hash() const { return start + (end << 24); }
    bool operator==(const Span&) const = default;
};

struct SpanBlock {
    Block block;  // shorter than the span if the mapping ends first
    bool has_inner_branch = false;
    bool ends_in_system_call = false;
};

// For one thread's use.
class Blocks {
public:
    Graph& graph(const AddressSpace& space, bool waits_take_atoms);
    // `last` says what the span's final instruction is, and is used for A32 and T32 only.
    const SpanBlock& of(const Span& span, const disasm::Branch& last = {});

private:
    friend class Graph;

    template <typename Kind>
    Kind& make() {
        Kind* made = std::pmr::polymorphic_allocator<>(&arena_).new_object<Kind>();
        made->block.id = next_id_++;
        return *made;
    }

    uint32_t next_id_ = 0;
    std::pmr::monotonic_buffer_resource arena_;
    std::map<std::pair<const AddressSpace*, bool>, Graph> graphs_;
    FlatMap<Span, const SpanBlock*> spans_;
};

}  // namespace cstrace::decode
