#include "analysis/samples/sample_tables.h"

#include <algorithm>
#include <map>

namespace cstrace::analysis {
namespace {

template <typename Key>
std::vector<SampleRow> heaviest_first(std::map<Key, SampleRow>& table) {
    std::vector<SampleRow> rows;
    rows.reserve(table.size());
    for (auto& [key, row] : table) rows.push_back(std::move(row));
    std::ranges::stable_sort(rows, [](const SampleRow& first, const SampleRow& second) {
        constexpr auto events = &decode::SampleWeight::events;
        return std::ranges::lexicographical_compare(second.weights, first.weights, {}, events, events);
    });
    return rows;
}

}  // namespace

const disasm::Symbol* symbol_of(const decode::Location& location) {
    const disasm::Image* image = location.binary->image.get();
    return image != nullptr ? image->symbol_at(location.address) : nullptr;
}

SampleTables tabulate_samples(const decode::SampleProfile& profile) {
    std::map<std::pair<int32_t, std::string_view>, SampleRow> processes;
    std::map<std::string_view, SampleRow> binaries;
    std::map<std::tuple<std::string_view, std::string_view, uint64_t>, SampleRow> functions;
    for (const decode::SampledStack& stack : profile.stacks) {
        const auto add = [&](SampleRow& row, const auto& describe) {
            if (row.weights.empty()) {
                row = describe();
                row.weights.resize(profile.samples.events.size());
            }
            row.weights[stack.event] += stack.weight;
        };
        const std::string& path = stack.frames.front().binary->path;
        const disasm::Symbol* found = symbol_of(stack.frames.front());
        const disasm::Symbol symbol = found != nullptr ? *found : disasm::Symbol();
        add(processes[{stack.pid, stack.process}], [&] { return SampleRow{.pid = stack.pid, .name = stack.process}; });
        add(binaries[path], [&] { return SampleRow{.binary = path}; });
        add(functions[{path, symbol.name, symbol.address}],
            [&] { return SampleRow{.name = disasm::demangle(symbol.name), .binary = path}; });
    }
    return {heaviest_first(processes), heaviest_first(binaries), heaviest_first(functions)};
}

}  // namespace cstrace::analysis
