// Reduces many runs to the few branches that leave a mark on the call stack.
//
// Most calls return within microseconds, and so change nothing. Each group of runs is summed up once, as the return
// that it starts with and the calls that it makes. A shadow stack then cancels calls against returns, with no branch
// that depends on the trace:
//
//     call f, call g, return, call h, jump k, return, return, return to m, call n   ->   return to m, call n
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/calls/function_table.h"
#include "analysis/path/block_cache.h"

namespace cstrace::analysis {

// The end of one run, and where the next starts.
struct Transition {
    const decode::Block* from = nullptr;
    bool taken = false;
    const decode::Block* returned_to = nullptr;  // null unless it is a return
    CodePlace place;
};

// For the blocks and groups of one PathReader.
class Outline {
public:
    FunctionTable& functions() { return functions_; }
    const CodePlace& place_of(const decode::Block& block) {
        return places_.get(block, [&] { return functions_.place_of(block.start); });
    }

    // The transitions that are not cancelled, among the groups `ids` of A64 code. Another group must have followed
    // them. An indirect branch counts with the group that it leads to, and any other transition with the one that it
    // leaves.
    std::span<const Transition* const> reduce(std::span<const uint32_t> ids, std::span<const decode::RunGroup> table);

private:
    // Keys from `first_return_key` up each stand for a return address.
    enum Key : uint32_t {
        no_return,
        tail,     // a jump to another function, which the return from the call below it undoes
        barrier,  // no return may cancel across it
        first_return_key,
    };
    struct Item {
        uint32_t key = barrier;
        uint32_t transition = 0;
    };
    struct alignas(32) Effect {
        static constexpr uint32_t unknown = UINT32_MAX;

        uint32_t returns_to = no_return;
        uint32_t count = unknown;
        std::array<Item, 3> items;  // if there are more, all are in `long_effects_`
    };

    void sum_up(uint32_t id, const decode::RunGroup& group);
    void add_item(std::vector<Item>& items, const decode::Block& from, bool taken, const CodePlace& to);
    uint32_t number(const Transition& transition);
    uint32_t key_of(uint64_t return_address);
    Item* take_slowly(Item* top, uint32_t id, const decode::RunGroup& group);

    FunctionTable functions_;
    BlockCache<CodePlace> places_;
    std::vector<Effect> effects_;  // by group
    std::unordered_map<uint32_t, std::vector<Item>> long_effects_;
    std::unordered_map<uint64_t, uint32_t> keys_;
    std::vector<Transition> transitions_;
    std::map<std::tuple<uint32_t, bool, uint64_t, uint32_t>, uint32_t> transition_numbers_;
    std::vector<Item> shadow_stack_;
    std::vector<const Transition*> remaining_;
};

}  // namespace cstrace::analysis
