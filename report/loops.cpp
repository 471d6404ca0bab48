#include "report/loops.h"

#include <algorithm>
#include <map>

namespace cstrace::report {
namespace {

struct BackEdges {
    uint64_t count = 0;
    bool tested_at_end = false;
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
            heads[next.node].tested_at_end |= nodes[node].conditional;
        }
    }
    return heads;
}

}  // namespace

std::vector<Loop> find_loops(const std::vector<FlowNode>& nodes) {
    std::vector<Loop> loops;
    for (const auto& [head, back] : back_edges_by_head(nodes)) {
        const uint64_t runs = nodes[head].count;
        // The head of a loop that tests at its start runs once more than the body does.
        loops.push_back({head, runs - std::min(runs, back.count), back.tested_at_end ? runs : back.count});
    }
    return loops;
}

}  // namespace cstrace::report
