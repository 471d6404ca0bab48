// Finds each block of code once, however often it runs.
//
// One Graph serves every version of a program's memory, and shows one of them at a time. Selecting another version
// drops the links between nodes but keeps the nodes. Each node is compared with the new version's code when it is next
// looked up, so a runtime that patches one page of code does not cost a second copy of the blocks of all the others.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory_resource>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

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
    std::array<Node*, 2> next{};                // by atom; see Graph::after()
    const AddressSpace* checked_for = nullptr;  // the version in which this was last found to be the code at start()
    std::array<bool, 2> allowed{};
    // The region ends before any branch, and the code of the next region follows. The node takes no atom, and leads to
    // Graph::after(node, false).
    bool runs_on = false;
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

// What can differ between the blocks that two versions of memory have at one address.
struct BlockVersion {
    BlockVersion(const Block& block, const Gap* absence, bool runs_on);

    std::tuple<const Binary*, uint64_t, uint32_t, const Binary*, uint64_t, const Gap*, bool> fields;

    auto operator<=>(const BlockVersion&) const = default;
};

// The blocks of one program's memory, linked as the trace passes through them.
class Graph {
public:
    Graph(const AddressSpace& space, bool waits_take_atoms, Blocks& owner)
        : space_(&space), waits_take_atoms_(waits_take_atoms), owner_(owner) {}

    Node& at(uint64_t address) {
        Node*& node = nodes_[{address | 1}];  // no packet can set that bit
        return node != nullptr && node->checked_for == space_ ? *node : discover(address, node);
    }
    // For a node that allows the atom and is no indirect branch.
    Node& after(Node& node, bool taken) {
        Node* next = node.next[taken ? 1 : 0];
        return next != nullptr ? *next : link(node, taken);
    }

private:
    friend class Blocks;

    // A block's neighbours are mostly found just after it.
    struct AddressKey {
        uint64_t value = 0;

        uint64_t hash() const { return value / 128; }
        uint64_t offset() const { return value % 128 / 16; }
        bool operator==(const AddressKey&) const = default;
    };

    void select(const AddressSpace& space);
    Node read_node(uint64_t address);
    Node& discover(uint64_t address, Node*& entry);
    Node& link(Node& node, bool taken);

    const AddressSpace* space_;
    bool waits_take_atoms_;
    Blocks& owner_;
    FlatMap<AddressKey, Node*> nodes_;                             // the one that each address had last
    std::map<std::pair<uint64_t, BlockVersion>, Node*> versions_;  // all those of the addresses that have had several
    std::vector<Node**> links_;                                    // made since the version was selected
};

// A run of instructions as OpenCSD or an exception delimits it.
struct Span {
    const AddressSpace* space = nullptr;
    uint64_t start = 0;
    uint64_t end = 0;
    disasm::Isa isa = disasm::Isa::a64;
    bool condition_failed = false;
};

struct SpanBlock {
    Block block;  // shorter than the span if the mapping ends first
    bool has_inner_branch = false;
    bool ends_in_system_call = false;
};

// For one thread's use.
class Blocks {
public:
    // Selects `space` in the graph.
    Graph& graph(const AddressSpace& space, bool waits_take_atoms);
    // Selects `space` again, for an engine that resumes after another has used its graph.
    void select(const AddressSpace& space);
    // `last` says what the span's final instruction is, and is used for A32 and T32 only.
    const SpanBlock& of(const Span& span, const disasm::Branch& last = {});

    // A copy of another thread's block, with an ID from among these.
    const Block& adopt(const Block& block);

    // Called while the old links are still there, so that whatever relies on them can be emptied.
    std::function<void()> before_unlinking;

    // A binary has blocks of its own in each process and at each load address, and the trace does not tell when a
    // library is unloaded. So a decoder that keeps no Block should clear() when this says so. The copies that are still
    // in use are then found again, and no longer count as copies, so that at most doubles the work of finding blocks.
    bool are_mostly_copies() const;
    // Ends the life of every Block, Node and Graph. IDs start again from 0.
    void clear();

private:
    friend class Graph;

    using Load = std::tuple<const RegionHistory*, const Binary*, uint64_t>;  // with its bias

    struct SpanKey {
        const RegionHistory* history = nullptr;
        uint64_t start = 0;
        uint64_t end = 0;
        disasm::Isa isa = disasm::Isa::a64;
        bool condition_failed = false;

        uint64_t hash() const { return start + (end << 24) + reinterpret_cast<uintptr_t>(history); }
        auto operator<=>(const SpanKey&) const = default;
    };
    struct SpanEntry {
        const SpanBlock* found = nullptr;
        const AddressSpace* checked_for = nullptr;
    };

    template <typename Kind>
    Kind* keep(const Kind& found, const AddressSpace& space);
    bool is_copy(const Load& load);

    uint32_t next_id_ = 0;
    std::pmr::monotonic_buffer_resource arena_{huge_page_resource()};
    std::map<std::pair<const RegionHistory*, bool>, Graph> graphs_;
    FlatMap<SpanKey, SpanEntry> spans_;
    std::map<std::pair<SpanKey, BlockVersion>, const SpanBlock*> span_versions_;

    uint32_t copies_ = 0;
    uint32_t clearings_ = 0;
    std::set<const Binary*> binaries_seen_;
    std::map<Load, uint32_t> copy_loads_;  // the value of `clearings_` for which each counts as a copy
};

}  // namespace cstrace::decode
