#include "analysis/calls/call_graph.h"

#include <map>

#include "base/heaviest.h"

namespace cstrace::analysis {
namespace {

class GraphBuilder {
public:
    struct ArcTotal {
        uint64_t calls = 0;
        uint64_t inclusive = 0;
        uint32_t open = 0;  // how many times this arc is on the stack now
    };

    explicit GraphBuilder(CallGraph& graph) : graph_(graph), open_(graph.nodes.size()) {}

    void add(const CallTree& tree) {
        inclusive_ = tree.inclusive();
        graph_.instructions += inclusive_[tree.root()];
        for (const uint32_t id : tree.children(tree.root())) add_node(tree, id);
    }
    const auto& arcs() const { return arcs_; }

private:
    void add_node(const CallTree& tree, uint32_t id) {
        const uint32_t function = tree[id].function;
        CallGraph::Node& node = graph_.nodes[function];
        node.self += tree[id].self;
        node.calls += tree[id].calls;
        if (open_[function]++ == 0) node.inclusive += inclusive_[id];
        for (const uint32_t child : tree.children(id)) {
            if (inclusive_[child] == 0) continue;
            ArcTotal& arc = arcs_[{function, tree[child].function}];
            arc.calls += tree[child].calls;
            if (arc.open++ == 0) arc.inclusive += inclusive_[child];
            add_node(tree, child);
            --arc.open;
        }
        --open_[function];
    }

    CallGraph& graph_;
    std::vector<uint32_t> open_;
    std::vector<uint64_t> inclusive_;
    std::map<std::pair<uint32_t, uint32_t>, ArcTotal> arcs_;
};

uint64_t arc_weight(const CallGraph::Arc& arc) { return arc.inclusive; }

}  // namespace

CallGraph::CallGraph(const std::vector<ThreadCalls>& threads, const FunctionTable& table)
    : functions(table), nodes(table.size()) {
    GraphBuilder builder(*this);
    for (const ThreadCalls& thread : threads) builder.add(thread.tree);
    for (const auto& [ends, arc] : builder.arcs()) {
        nodes[ends.first].callees.push_back({ends.second, arc.calls, arc.inclusive});
        nodes[ends.second].callers.push_back({ends.first, arc.calls, arc.inclusive});
    }
    for (Node& node : nodes) {
        keep_heaviest(node.callers, 0, arc_weight);
        keep_heaviest(node.callees, 0, arc_weight);
    }
}

}  // namespace cstrace::analysis
