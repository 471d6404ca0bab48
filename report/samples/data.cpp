// The reports of samples that other programs read.
#include <algorithm>

#include "analysis/samples/sample_tables.h"
#include "base/json.h"
#include "base/text.h"
#include "report/samples/formats.h"

namespace cstrace::report {
namespace {

Json with_sample_weights(Json row, const std::vector<decode::SampleWeight>& weights) {
    for (const decode::SampleWeight& weight : weights) {
        row["samples"].push_back(weight.samples);
        row["counts"].push_back(weight.events);
    }
    return row;
}

std::string sampled_frame_name(std::string_view name) {
    std::string text = printable(name);
    std::ranges::replace(text, ';', ':');
    return text;
}

}  // namespace

void write_samples_json(const decode::SampleProfile& profile, Output& out) {
    Json json = with_sample_weights({{"format", "cstrace-samples"}, {"version", 1}, {"events", profile.samples.events}},
                                    profile.totals());
    json["lost"] = profile.samples.lost;
    json["throttled"] = profile.samples.throttled;
    for (const char* list : {"gaps", "processes", "binaries", "functions"}) json[list] = Json::array();
    for (const auto& [gap, count] : profile.gaps) {
        json["gaps"].push_back({{"cause", tracefile::name_of(gap.cause)}, {"count", count}, {"detail", gap.detail}});
    }
    const analysis::SampleTables tables = analysis::tabulate_samples(profile);
    for (const analysis::SampleRow& row : tables.processes) {
        json["processes"].push_back(with_sample_weights({{"pid", row.pid}, {"comm", row.name}}, row.weights));
    }
    for (const analysis::SampleRow& row : tables.binaries) {
        json["binaries"].push_back(with_sample_weights({{"path", row.binary}}, row.weights));
    }
    for (const analysis::SampleRow& row : tables.functions) {
        const Json name = row.name.empty() ? Json() : Json(row.name);
        json["functions"].push_back(with_sample_weights({{"name", name}, {"binary", row.binary}}, row.weights));
    }
    out.write(json_text(json));
}

void write_samples_folded(const decode::SampleProfile& profile, Output& out) {
    const std::vector<std::string>& events = profile.samples.events;
    std::map<const disasm::Symbol*, std::string> names;
    std::map<std::string, uint64_t> lines;
    for (const decode::SampledStack& stack : profile.stacks) {
        std::string line = events.size() > 1 ? sampled_frame_name(events[stack.event]) + ';' : "";
        line += stack.process.empty() ? std::to_string(stack.pid) : sampled_frame_name(stack.process);
        for (size_t depth = stack.frames.size(); depth-- > 0;) {
            const auto* frame = &stack.frames[depth];
            line += ';';
            if (const disasm::Symbol* symbol = analysis::symbol_of(*frame)) {
                const auto [known, is_new] = names.try_emplace(symbol);
                if (is_new) known->second = sampled_frame_name(disasm::demangle(symbol->name));
                line += known->second;
            } else {
                const std::string binary = sampled_frame_name(file_name(frame->binary->path));
                line += binary.starts_with('[') ? binary : '[' + binary + ']';
            }
        }
        lines[line] += stack.weight.events;
    }
    for (const auto& [line, count] : lines) out.print("{} {}\n", line, count);
}

}  // namespace cstrace::report
