#include "report/calls/call_graph.h"

#include <map>

#include "analysis/names.h"
#include "base/text.h"
#include "report/text/columns.h"

namespace cstrace::report {
namespace {

class GraphBuilder {
public:
    struct ArcTotal {
        uint64_t calls = 0;
        uint64_t inclusive = 0;
        uint32_t open = 0;  // how often it is on the stack
    };

    explicit GraphBuilder(CallGraph& graph) : graph_(graph), open_(graph.nodes.size()) {}

    void add(const analysis::CallTree& tree) {
        inclusive_ = tree.inclusive();
        graph_.instructions += inclusive_[tree.root()];
        for (const uint32_t id : tree.children(tree.root())) add_node(tree, id);
    }
    const auto& arcs() const { return arcs_; }

private:
    void add_node(const analysis::CallTree& tree, uint32_t id) {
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

void add_arc_rows(const CallGraph& graph, std::vector<CallGraph::Arc> arcs, std::string_view relation, size_t top,
                  Columns& table) {
    const size_t total = keep_heaviest(arcs, top, arc_weight);
    for (const CallGraph::Arc& arc : arcs) {
        table.add({with_commas(arc.inclusive), "", "", arc.calls == 0 ? "-" : with_commas(arc.calls),
                   fmt::format("  {} {}", relation, analysis::brief_name(graph.functions[arc.function].name))});
    }
    if (total > arcs.size()) table.add({"", "", "", "", fmt::format("    and {} more", total - arcs.size())});
}

}  // namespace

CallGraph::CallGraph(const std::vector<analysis::ThreadCalls>& threads, const analysis::FunctionTable& table)
    : functions(table), nodes(table.size()) {
    GraphBuilder builder(*this);
    for (const analysis::ThreadCalls& thread : threads) builder.add(thread.tree);
    for (const auto& [ends, arc] : builder.arcs()) {
        nodes[ends.first].callees.push_back({ends.second, arc.calls, arc.inclusive});
        nodes[ends.second].callers.push_back({ends.first, arc.calls, arc.inclusive});
    }
    for (Node& node : nodes) {
        keep_heaviest(node.callers, 0, arc_weight);
        keep_heaviest(node.callees, 0, arc_weight);
    }
}

void write_call_graph(const CallGraph& graph, size_t top, Output& out) {
    std::vector<uint32_t> heaviest;
    for (uint32_t id = 0; id < graph.nodes.size(); ++id) {
        if (graph.nodes[id].inclusive != 0) heaviest.push_back(id);
    }
    const size_t total = keep_heaviest(heaviest, top, [&](uint32_t id) { return graph.nodes[id].inclusive; });
    Columns table({"inclusive", "share", "self", "calls", "function"}, 4);
    for (const uint32_t id : heaviest) {
        const CallGraph::Node& node = graph.nodes[id];
        const analysis::Function& function = graph.functions[id];
        if (id != heaviest.front()) table.add({"", "", "", "", ""});
        const bool says_binary = function.role == analysis::Role::unnamed || function.binary.empty();
        table.add({with_commas(node.inclusive), share_text(node.inclusive, graph.instructions), with_commas(node.self),
                   node.calls == 0 ? "-" : with_commas(node.calls),
                   analysis::brief_name(function.name) +
                       (says_binary ? "" : " in " + printable(file_name(function.binary)))});
        add_arc_rows(graph, node.callers, "called by", top, table);
        add_arc_rows(graph, node.callees, "calls", top, table);
    }
    table.write(out, "Functions, with everything that they call");
    if (total > heaviest.size()) out.print("\n  and {} more\n", with_commas(total - heaviest.size()));
}

}  // namespace cstrace::report
