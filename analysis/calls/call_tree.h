#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/calls/call_stack.h"
#include "analysis/calls/stack_timer.h"
#include "base/flat_map.h"

namespace cstrace::analysis {

// Every distinct call stack, with what ran in it.
class CallTree {
public:
    static constexpr uint32_t none = ~uint32_t{0};

    struct Node {
        uint32_t function = 0;
        uint32_t parent = none;
        uint32_t first_child = none;  // the child that was added last
        uint32_t next_sibling = none;
        uint64_t calls = 0;
        uint64_t self = 0;  // instructions
        Entry entry = Entry::call;
    };
    // Of a node's frames, with everything below them.
    struct Times {
        Spent total;
        uint64_t frames = 0;   // its calls, and those that were under way
        uint64_t longest = 0;  // in running time

        void add(const Times& more);
    };

    uint32_t root() const { return root_; }  // stands for no function
    size_t size() const { return nodes_.size(); }
    Node& operator[](uint32_t id) { return nodes_[id]; }
    const Node& operator[](uint32_t id) const { return nodes_[id]; }
    Times times(uint32_t id) const { return id < times_.size() ? times_[id] : Times(); }
    void add_times(uint32_t id, const Times& times);

    // Adds the node if it is new.
    uint32_t child(uint32_t parent, uint32_t function, Entry entry) {
        const auto& [key, id] = ids_.find(key_of(parent, function, entry));
        return key.value != 0 ? id : add_child(parent, function, entry);
    }
    // In the order of their first calls.
    std::vector<uint32_t> children(uint32_t parent) const;
    // Makes `function` the caller of everything so far, and returns its node.
    uint32_t add_outermost(uint32_t function);
    // Adds the counts of `other`.
    void add(const CallTree& other);
    // The outermost calls of the chosen functions, with everything below them.
    CallTree rooted_at(const std::vector<bool>& chosen) const;
    // For each node, the instructions in it and below it.
    std::vector<uint64_t> inclusive() const;

private:
    static WordKey key_of(uint32_t parent, uint32_t function, Entry entry) {
        return {uint64_t{parent} << 32 | function << 3 | (static_cast<uint32_t>(entry) + 1)};
    }
    uint32_t add_child(uint32_t parent, uint32_t function, Entry entry);
    void add_below(const CallTree& other, uint32_t from, uint32_t to);

    LargeVector<Node> nodes_ = LargeVector<Node>(1);
    std::vector<Times> times_;  // by node; empty if the trace has no time
    FlatMap<WordKey, uint32_t> ids_;
    uint32_t root_ = 0;
};

}  // namespace cstrace::analysis
