// Follows trace a packet at a time, not a branch at a time.
//
// An atom packet is one of 64 bytes, so what it does from a given node is worked out once and kept in that node's table
// of 64 steps. An indirect branch is kept together with the atoms that follow its target. Taking a step again costs one
// load, and one use of its tally:
//
// - To count, the tally holds the step's instructions and how often it was taken. The walk is replayed, once for each
//   step that was used, when the counts are wanted.
// - To give the path in order, the tally is the ID of the step's group of runs, and is copied out.
//
// A link is an index that its top bit tags as one of two kinds:
//
//     link < awaiting: a table                                 link >= awaiting: an indirect branch
//
//     steps_[link ^ header % 64]                               jumps_[{target, link ^ header % 64}]
//     ┌──────┬───────┐                                         ┌──────┬───────┐
//     │ next │ tally │                                         │ next │ tally │
//     └──┬───┴───────┘                                         └──┬───┴───────┘
//        ╰──────────────────────▶ the next link, of either kind ◀─╯
//
//     tables_[link / 64] is the node that runs next            branches_[(link - awaiting) / 64] is its node
//
// So a loop that runs 24 times for each packet 0xd4 is one step whose `next` is its own table.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "decode/block/graph.h"
#include "decode/block/group_table.h"
#include "decode/count/counter.h"
#include "decode/stream/packets.h"

namespace cstrace::decode {

class AtomCache {
public:
    // Without a counter, it can only give groups.
    AtomCache(GroupTable& groups, Counter* counter);

    bool can_count() const { return counter_ != nullptr; }

    struct Cursor {
        Node* node = nullptr;  // the one that runs next, or the indirect branch that awaits an address
        bool awaits_address = false;
    };
    // Follows atom and address packets, and moves `cursor` and `reader` to the first packet that needs more care. The
    // zeros after the trace are such a packet, so no other end is checked for. Returns the number of instructions.
    uint64_t count_cached(Cursor& cursor, PacketReader& reader);
    // The same, but it stops at offset `end` too, and gives the runs. They hold until the next call, and may be none.
    GroupedRuns group_cached(Cursor& cursor, PacketReader& reader, size_t end);

    // Hands all counts to the counter, and starts afresh.
    void flush();

private:
    // Where a step or a jump leads; see above. 0 is nowhere: the step has not been learnt, or does not fit the code.
    using Link = uint32_t;
    static constexpr Link awaiting = 1U << 31;

    enum class Use : uint8_t { counting, grouping };

    struct Step {
        Link next = 0;
        uint32_t tally = 0;
    };

    // The key holds the atoms after the target, so that one look-up does for an address packet and an atom packet.
    struct Jump {
        uint64_t target = 0;
        uint32_t step = 0;  // the branch's link and the atoms' header, as in the index of a step

        // The target is known long before the link, which comes from the previous step.
        uint64_t hash() const { return target; }
        uint64_t offset() const { return 3 * step; }
        bool operator==(const Jump&) const = default;
    };

    struct Unmap {
        void operator()(Step* steps) const;
    };

    template <Use use>
    uint64_t follow(Cursor& cursor, PacketReader& reader, size_t end);
    Link table_of(Node& node);
    Link await_after(Node& branch);
    Node& node_of(Link link) const;
    Step walk(Node* node, uint8_t header, const Block* branched_from);
    [[gnu::noinline]] bool learn_step(Link table, uint8_t header);
    [[gnu::noinline]] Step& learn_jump(Jump jump);
    // For a count that has wrapped round.
    [[gnu::noinline, gnu::cold]] void carry(uint32_t step);
    [[gnu::noinline, gnu::cold]] void carry(Jump jump);
    void replay_step(Node* node, uint8_t header, uint64_t count);
    void replay_jump(Jump jump, Node& target, uint64_t count);

    GroupTable& groups_;
    Counter* counter_;
    Use use_ = Use::counting;  // of the tallies that are held
    std::unique_ptr<Step, Unmap> steps_;
    std::vector<Node*> tables_;  // the node that owns each table
    std::vector<uint32_t> learnt_steps_;
    std::vector<Node*> branches_;
    FlatMap<Jump, Step> jumps_;
    LargeVector<std::pair<Jump, Node*>> learnt_jumps_;  // with their targets
    std::array<uint32_t, GroupedRuns::most_groups> ids_{};
    size_t id_count_ = 0;
};

}  // namespace cstrace::decode
