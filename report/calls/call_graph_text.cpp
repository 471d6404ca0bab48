#include "report/calls/call_graph_text.h"

#include "analysis/names.h"
#include "base/text.h"
#include "report/text/columns.h"

namespace cstrace::report {
namespace {

using analysis::CallGraph;

void add_arc_rows(const CallGraph& graph, std::vector<CallGraph::Arc> arcs, std::string_view relation, size_t top,
                  Columns& table) {
    const size_t total = keep_heaviest(arcs, top, [](const CallGraph::Arc& arc) { return arc.inclusive; });
    for (const CallGraph::Arc& arc : arcs) {
        table.add({with_commas(arc.inclusive), "", "", arc.calls == 0 ? "-" : with_commas(arc.calls),
                   fmt::format("  {} {}", relation, analysis::brief_name(graph.functions[arc.function].name))});
    }
    if (total > arcs.size()) table.add({"", "", "", "", fmt::format("    and {} more", total - arcs.size())});
}

}  // namespace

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
