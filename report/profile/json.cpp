#include "report/profile/json.h"

#include <fmt/ranges.h>

#include <map>
#include <utility>

#include "analysis/input/stored_profile.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "disasm/branch_names.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::report {
namespace {

using analysis::CallGraph;

// Writes `"name": [...]` with one item a line. `write_fields` gives what goes between an item's braces.
template <typename Items, typename WriteFields>
void write_json_list(Output& out, std::string_view indent, std::string_view name, const Items& items,
                     WriteFields write_fields) {
    out.print(",\n{}\"{}\": [", indent, name);
    const std::string separator = fmt::format(",\n{}  {{", indent);
    bool first = true;
    for (const auto& item : items) {
        out.write(std::string_view(separator).substr(std::exchange(first, false) ? 1 : 0));
        write_fields(item);
        out.write("}");
    }
    out.write(items.empty() ? "]" : fmt::format("\n{}]", indent));
}

void write_arcs(std::string_view name, const std::vector<CallGraph::Arc>& arcs, const CallGraph& calls, Output& out) {
    write_json_list(out, "        ", name, arcs, [&](const CallGraph::Arc& arc) {
        const analysis::Function& other = calls.functions[arc.function];
        out.print(R"("name": {}, "binary": {}, "calls": {}, "inclusive": {})", json_string(other.name),
                  json_string(other.binary), arc.calls, arc.inclusive);
    });
}

std::map<uint64_t, const CallGraph::Node*> nodes_by_address(const decode::BinaryProfile& binary,
                                                            const CallGraph* calls) {
    std::map<uint64_t, const CallGraph::Node*> nodes;
    for (uint32_t id = 0; calls != nullptr && id < calls->nodes.size(); ++id) {
        const analysis::Function& function = calls->functions[id];
        const bool is_here =
            function.build_id == binary.build_id && (function.binary == binary.path || !binary.build_id.empty());
        if (is_here) nodes[function.address] = &calls->nodes[id];
    }
    return nodes;
}

// A thousand tests have millions of addresses, so each list is one string.
void write_test_fields(const decode::TestReach& test, Output& out) {
    out.print(R"("name": {}, "spans": ")", json_string(test.name));
    for (const auto& span : test.spans)
        out.print("{}{:x}-{:x}", &span == test.spans.data() ? "" : " ", span.first, span.second);
    out.print(R"(", "taken": "{:x}", "not_taken": "{:x}")", fmt::join(test.taken, " "), fmt::join(test.not_taken, " "));
}

void write_binary_fields(const decode::BinaryProfile& binary, const CallGraph* calls, Output& out) {
    const std::map<uint64_t, const CallGraph::Node*> nodes = nodes_by_address(binary, calls);
    constexpr std::string_view indent = "      ";
    out.print("\n{}\"path\": {}, \"build_id\": {}, \"instructions\": {}", indent, json_string(binary.path),
              json_string(binary.build_id), binary.instructions);
    // JSON text is UTF-8, and a path need not be.
    if (valid_utf8(binary.path) != binary.path) out.print(R"(, "path_bytes": "{}")", to_hex(as_bytes(binary.path)));
    if (!binary.code_hash.empty()) out.print(R"(, "code_hash": {})", json_string(binary.code_hash));
    write_json_list(out, indent, "functions", binary.functions, [&](const decode::FunctionCount& function) {
        out.print(R"("name": {}, "address": "{:#x}", "instructions": {}, "calls": {})", json_string(function.name),
                  function.address, function.instructions, function.calls);
        if (function.cycles != 0) out.print(R"(, "cycles": {})", function.cycles);
        if (const auto node = nodes.find(function.address); node != nodes.end()) {
            out.print(R"(, "inclusive": {})", node->second->inclusive);
            write_arcs("callers", node->second->callers, *calls, out);
            write_arcs("callees", node->second->callees, *calls, out);
        }
    });
    write_json_list(out, indent, "ranges", binary.ranges, [&](const decode::RangeCount& range) {
        out.print(R"("start": "{:#x}", "end": "{:#x}", "count": {})", range.start, range.end, range.count);
        if (range.isa != disasm::Isa::a64) out.print(R"(, "isa": "{}")", name_of(range.isa));
    });
    write_json_list(out, indent, "branches", binary.branches, [&](const decode::BranchCount& branch) {
        out.print(R"("address": "{:#x}", "taken": {}, "not_taken": {})", branch.address, branch.taken,
                  branch.not_taken);
    });
    write_json_list(out, indent, "edges", binary.edges, [&](const decode::EdgeCount& edge) {
        out.print(R"("from": "{:#x}", "to": "{:#x}", "count": {}, "kind": "{}")", edge.from, edge.to, edge.count,
                  name_of(edge.flow));
        if (edge.indirect) out.write(R"(, "indirect": true)");
        if (!edge.to_binary.empty()) out.print(R"(, "to_binary": {})", json_string(edge.to_binary));
    });
    if (!binary.tests.empty()) {
        write_json_list(out, indent, "tests", binary.tests,
                        [&](const decode::TestReach& test) { write_test_fields(test, out); });
    }
    if (!binary.conditions.empty()) {
        write_json_list(out, indent, "conditions", binary.conditions, [&](const decode::ConditionCount& condition) {
            out.print(R"("address": "{:#x}", "held": {}, "failed": {})", condition.address, condition.held,
                      condition.failed);
        });
    }
    out.write("\n    ");
}

}  // namespace

void write_profile_json(const decode::Profile& profile, Output& out, const CallGraph* calls) {
    constexpr std::string_view indent = "  ";
    out.print("{{\n  \"format\": \"{}\", \"version\": {},\n  \"instructions\": {},\n", analysis::profile_format,
              analysis::profile_version, profile.instructions);
    out.print(R"(  "complete": {}, "emulated": {}, "filtered": {})", profile.complete(), profile.emulated,
              profile.filtered);
    out.print(R"(, "conditions_measured": {})", profile.conditions_measured);
    write_json_list(out, indent, "gaps", profile.gaps, [&](const auto& counted_gap) {
        const auto& [gap, count] = counted_gap;
        out.print(R"("cause": "{}", "count": {}, "detail": {})", tracefile::name_of(gap.cause), count,
                  json_string(gap.detail));
        if (!gap.explanation.empty()) out.print(R"(, "explanation": {})", json_string(gap.explanation));
    });
    write_json_list(out, indent, "sources", profile.sources, [&](const decode::SourceCount& source) {
        out.print(R"("buffer": {}, "trace_id": {}, "cpu": {}, "instructions": {})", json_string(source.sink),
                  source.trace_id, source.cpu ? std::to_string(*source.cpu) : "null", source.instructions);
    });
    write_json_list(out, indent, "threads", profile.threads, [&](const decode::ThreadCount& thread) {
        out.print(R"("pid": {}, "tid": {}, "comm": {}, "instructions": {})", thread.pid, thread.tid,
                  json_string(thread.comm), thread.instructions);
    });
    write_json_list(out, indent, "binaries", profile.binaries,
                    [&](const decode::BinaryProfile& binary) { write_binary_fields(binary, calls, out); });
    out.write("\n}\n");
}

void write_compressed_profile(const decode::Profile& profile, Output& out, const CallGraph* calls) {
    Output plain;
    write_profile_json(profile, plain, calls);
    tracefile::Packer packer(out);
    packer.write(as_bytes(plain.text()));
    packer.finish();
}

}  // namespace cstrace::report
