#include "analysis/calls/call_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/calls/stack_tracker.h"
#include "analysis/names.h"

namespace cstrace::analysis {
namespace {

// Builds a separate tree from each fresh start of the stack to the next, because a later return can reveal a caller of
// everything in that tree.
class TreeBuilder final : public StackListener {
public:
    explicit TreeBuilder(ThreadCalls calls) : calls_(std::move(calls)) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        charge(clock);
        if (node_ == recent_.root()) [[unlikely]] {
            if (entry == Entry::caller) {
                node_ = recent_.add_outermost(function);
                return;
            }
            settle();
        }
        node_ = recent_.child(node_, function, entry);
        recent_[node_].calls += shown_ && entry != Entry::underway ? 1 : 0;
    }
    void on_leave(uint64_t clock) override {
        charge(clock);
        node_ = recent_[node_].parent;
    }
    void on_shown(bool shown, uint64_t clock) override {
        charge(clock);
        shown_ = shown;
    }

    ThreadCalls finish() {
        settle();
        return std::move(calls_);
    }

private:
    void charge(uint64_t clock) {
        if (shown_) recent_[node_].self += clock - charged_;
        charged_ = clock;
    }
    void settle() {
        if (calls_.tree.size() == 1) {
            calls_.tree = std::move(recent_);
        } else {
            calls_.tree.add(recent_);
        }
        recent_ = {};
        node_ = recent_.root();
    }

    ThreadCalls calls_;
    CallTree recent_;
    uint32_t node_ = 0;
    uint64_t charged_ = 0;
    bool shown_ = true;
};

uint64_t sum_below(const CallTree& tree, uint32_t node, std::vector<uint64_t>& totals) {
    uint64_t total = tree[node].self;
    for (uint32_t child = tree[node].first_child; child != CallTree::none; child = tree[child].next_sibling) {
        total += sum_below(tree, child, totals);
    }
    return totals[node] = total;
}

}  // namespace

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

void CallTree::add(const CallTree& other, std::span<const uint32_t> same_as) {
    add_below(other, other.root_, root_, same_as);
}

void CallTree::add_below(const CallTree& other, uint32_t from, uint32_t to, std::span<const uint32_t> same_as) {
    nodes_[to].calls += other[from].calls;
    nodes_[to].self += other[from].self;
    for (const uint32_t id : other.children(from)) {
        const Node& node = other[id];
        const uint32_t match =
            same_as.empty() ? child(to, node.function, node.entry) : child(to, same_as[node.function], Entry::call);
        add_below(other, id, match, same_as);
    }
}

CallTree CallTree::rooted_at(const std::vector<bool>& chosen) const {
    CallTree part;
    for (std::vector<uint32_t> open{root_}; !open.empty();) {
        const uint32_t id = open.back();
        open.pop_back();
        if (id != root_ && chosen[nodes_[id].function]) {
            part.add_below(*this, id, part.child(part.root_, nodes_[id].function, Entry::call), {});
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

std::vector<ThreadCalls> build_call_trees(const tracefile::Trace& trace, const Walk& walk, Selection selection,
                                          FunctionTable& functions) {
    const std::vector<std::string> roots = std::exchange(selection.functions, {});
    PerThread<TreeBuilder> builders;
    StackTracker tracker(functions, [&](const decode::Context& context) -> StackListener& {
        ThreadCalls calls{thread_label(trace, context), context.thread->comm};
        return builders.emplace(thread_key_of(context), std::move(calls)).first->second;
    });
    walk_selected(trace, walk, selection, tracker);
    tracker.finish();

    const std::vector<bool> chosen = functions.find(roots);
    std::vector<ThreadCalls> trees;
    for (auto& [key, builder] : builders) {
        trees.push_back(builder.finish());
        if (!roots.empty()) trees.back().tree = trees.back().tree.rooted_at(chosen);
    }
    return trees;
}

std::string depth_warning(const std::vector<ThreadCalls>& threads) {
    for (const ThreadCalls& thread : threads) {
        for (uint32_t id = 0; id < thread.tree.size(); ++id) {
            if (id == thread.tree.root() || thread.tree[id].function != FunctionTable::too_deep) continue;
            return fmt::format(
                "{} went more than {} calls deep; what ran below that is counted together, not by function",
                thread.name, max_call_depth);
        }
    }
    return "";
}

}  // namespace cstrace::analysis
