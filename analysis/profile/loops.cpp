#include "analysis/profile/loops.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace cstrace::analysis {
namespace {

// A node, as the depth-first search met it.
struct SearchedNode {
    size_t first = 0;  // its number in the search, from 1
    size_t last = 0;   // that of its last descendant; 0 while it is on the search's path
    std::vector<size_t> predecessors;
    std::vector<size_t> back_sources;  // of the edges that close a loop here
    uint64_t back_count = 0;

    bool is_ancestor_of(const SearchedNode& other) const { return first <= other.first && other.first <= last; }
};

std::vector<SearchedNode> search_depth_first(const std::vector<FlowNode>& nodes) {
    std::vector<SearchedNode> searched(nodes.size());
    std::vector<std::pair<size_t, size_t>> path;  // each node with its next successor
    size_t visited = 0;
    const auto visit = [&](size_t node) {
        if (searched[node].first != 0) return;
        searched[node].first = ++visited;
        path.emplace_back(node, 0);
    };
    for (size_t root = 0; root < nodes.size(); ++root) {
        for (visit(root); !path.empty();) {
            const size_t node = path.back().first;
            const size_t index = path.back().second++;
            if (index == nodes[node].successors.size()) {
                searched[node].last = visited;
                path.pop_back();
                continue;
            }
            const FlowNode::Successor& next = nodes[node].successors[index];
            SearchedNode& target = searched[next.node];
            if (target.first != 0 && target.last == 0) {
                target.back_sources.push_back(node);
                target.back_count += next.count;
            } else {
                target.predecessors.push_back(node);
            }
            visit(next.node);
        }
    }
    return searched;
}

// Takes loops from the inside out, and folds each body into its head, so that no node is searched twice.
class LoopBodies {
public:
    explicit LoopBodies(const std::vector<SearchedNode>& nodes) : nodes_(nodes), folded_into_(nodes.size()) {
        std::iota(folded_into_.begin(), folded_into_.end(), size_t{0});
    }

    void fold(size_t head) {
        for (std::vector<size_t> pending = nodes_[head].back_sources; !pending.empty();) {
            const size_t node = outermost_head(pending.back());
            pending.pop_back();
            if (node == head || !nodes_[head].is_ancestor_of(nodes_[node])) continue;
            folded_into_[node] = head;
            pending.insert(pending.end(), nodes_[node].predecessors.begin(), nodes_[node].predecessors.end());
        }
    }

    // Of the loops so far that hold `node`; or else itself.
    size_t outermost_head(size_t node) {
        while (folded_into_[node] != node) node = folded_into_[node] = folded_into_[folded_into_[node]];
        return node;
    }

private:
    const std::vector<SearchedNode>& nodes_;
    std::vector<size_t> folded_into_;
};

}  // namespace

std::vector<Loop> find_loops(const std::vector<FlowNode>& nodes) {
    const std::vector<SearchedNode> searched = search_depth_first(nodes);
    std::vector<Loop> loops;
    for (size_t node = 0; node < nodes.size(); ++node) {
        if (!searched[node].back_sources.empty()) loops.push_back({node});
    }
    std::ranges::sort(loops, std::greater<>(), [&](const Loop& loop) { return searched[loop.head].first; });
    LoopBodies bodies(searched);
    for (Loop& loop : loops) {
        bodies.fold(loop.head);
        const auto stays = [&](const FlowNode::Successor& next) {
            return next.node != loop.head && bodies.outermost_head(next.node) == loop.head;
        };
        // A branch that closes the loop is its test if it can also leave it. One that ends an `if` in the body cannot.
        const bool is_tested_at_end = std::ranges::any_of(searched[loop.head].back_sources, [&](size_t source) {
            return nodes[source].conditional && std::ranges::none_of(nodes[source].successors, stays);
        });
        const uint64_t runs = nodes[loop.head].count, repeats = searched[loop.head].back_count;
        loop.entries = runs - std::min(runs, repeats);
        // The head of a loop that tests at its start runs once more than the body does.
        loop.trips = is_tested_at_end ? runs : repeats;
    }
    std::ranges::sort(loops, {}, &Loop::head);
    return loops;
}

}  // namespace cstrace::analysis
