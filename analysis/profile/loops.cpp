#include "analysis/profile/loops.h"

#include <algorithm>
#include <map>
#include <set>

namespace cstrace::analysis {
namespace {

struct BackEdges {
    uint64_t count = 0;
    std::vector<size_t> sources;
};

std::map<size_t, BackEdges> back_edges_by_head(const std::vector<FlowNode>& nodes) {
    enum class Visit : uint8_t { not_yet, on_path, done };
    std::vector<Visit> visits(nodes.size());
    std::map<size_t, BackEdges> heads;
    std::vector<std::pair<size_t, size_t>> path;  // each node with its next successor
    for (size_t root = 0; root < nodes.size(); ++root) {
        if (visits[root] == Visit::not_yet) path.emplace_back(root, 0);
        while (!path.empty()) {
            const size_t node = path.back().first;
            const size_t index = path.back().second++;
            visits[node] = Visit::on_path;
            if (index == nodes[node].successors.size()) {
                visits[node] = Visit::done;
                path.pop_back();
                continue;
            }
            const FlowNode::Successor& next = nodes[node].successors[index];
            if (visits[next.node] == Visit::not_yet) path.emplace_back(next.node, 0);
            if (visits[next.node] != Visit::on_path) continue;
            heads[next.node].count += next.count;
            heads[next.node].sources.push_back(node);
        }
    }
    return heads;
}

// Whether a branch that closes the loop can also leave it. One that ends an `if` in the body cannot.
bool is_tested_at_end(const std::vector<FlowNode>& nodes, const std::vector<std::vector<size_t>>& predecessors,
                      size_t head, const BackEdges& back) {
    std::set<size_t> body{head};
    for (std::vector<size_t> pending = back.sources; !pending.empty();) {
        const size_t node = pending.back();
        pending.pop_back();
        if (body.insert(node).second)
            pending.insert(pending.end(), predecessors[node].begin(), predecessors[node].end());
    }
    const auto stays = [&](const FlowNode::Successor& next) { return next.node != head && body.contains(next.node); };
    return std::ranges::any_of(back.sources, [&](size_t source) {
        return nodes[source].conditional && std::ranges::none_of(nodes[source].successors, stays);
    });
}

}  // namespace

std::vector<Loop> find_loops(const std::vector<FlowNode>& nodes) {
    std::vector<std::vector<size_t>> predecessors(nodes.size());
    for (size_t node = 0; node < nodes.size(); ++node) {
        for (const FlowNode::Successor& next : nodes[node].successors) predecessors[next.node].push_back(node);
    }
    std::vector<Loop> loops;
    for (const auto& [head, back] : back_edges_by_head(nodes)) {
        const uint64_t runs = nodes[head].count;
        // The head of a loop that tests at its start runs once more than the body does.
        const uint64_t trips = is_tested_at_end(nodes, predecessors, head, back) ? runs : back.count;
        loops.push_back({head, runs - std::min(runs, back.count), trips});
    }
    return loops;
}

}  // namespace cstrace::analysis
