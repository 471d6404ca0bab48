#include "analysis/calls/call_tree.h"

#include <algorithm>
#include <utility>

namespace cstrace::analysis {
namespace {

uint64_t sum_below(const CallTree& tree, uint32_t node, std::vector<uint64_t>& totals) {
    uint64_t total = tree[node].self;
    for (uint32_t child = tree[node].first_child; child != CallTree::none; child = tree[child].next_sibling) {
        total += sum_below(tree, child, totals);
    }
    return totals[node] = total;
}

}  // namespace

void CallTree::Times::add(const Times& more) {
    total = total + more.total;
    frames += more.frames;
    longest = std::max(longest, more.longest);
}

void CallTree::add_times(uint32_t id, const Times& times) {
    if (id >= times_.size()) times_.resize(id + 1);
    times_[id].add(times);
}

uint32_t CallTree::add_child(uint32_t parent, uint32_t function, Entry entry) {
    const uint32_t id = nodes_.size();
    const uint32_t sibling = std::exchange(nodes_[parent].first_child, id);
    nodes_.push_back({.function = function, .parent = parent, .next_sibling = sibling, .entry = entry});
    return ids_[key_of(parent, function, entry)] = id;
}

std::vector<uint32_t> CallTree::children(uint32_t parent) const {
    std::vector<uint32_t> ids;
    for (uint32_t id = nodes_[parent].first_child; id != none; id = nodes_[id].next_sibling) ids.push_back(id);
    std::ranges::reverse(ids);
    return ids;
}

uint32_t CallTree::add_outermost(uint32_t function) {
    const uint32_t old_root = std::exchange(root_, nodes_.size());
    nodes_.push_back({.first_child = old_root});
    nodes_[old_root].function = function;
    nodes_[old_root].parent = root_;
    nodes_[old_root].entry = Entry::underway;
    return ids_[key_of(root_, function, Entry::underway)] = old_root;
}

void CallTree::add(const CallTree& other) { add_below(other, other.root_, root_); }

void CallTree::add_below(const CallTree& other, uint32_t from, uint32_t to) {
    nodes_[to].calls += other[from].calls;
    nodes_[to].self += other[from].self;
    if (from < other.times_.size()) add_times(to, other.times_[from]);
    for (const uint32_t id : other.children(from)) add_below(other, id, child(to, other[id].function, other[id].entry));
}

CallTree CallTree::rooted_at(const std::vector<bool>& chosen) const {
    CallTree part;
    for (std::vector<uint32_t> open{root_}; !open.empty();) {
        const uint32_t id = open.back();
        open.pop_back();
        if (id != root_ && chosen[nodes_[id].function]) {
            part.add_below(*this, id, part.child(part.root_, nodes_[id].function, Entry::call));
        } else {
            const std::vector<uint32_t> below = children(id);
            open.insert(open.end(), below.rbegin(), below.rend());
        }
    }
    return part;
}

std::vector<uint64_t> CallTree::inclusive() const {
    std::vector<uint64_t> totals(nodes_.size());
    sum_below(*this, root_, totals);
    return totals;
}

}  // namespace cstrace::analysis
