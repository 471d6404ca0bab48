#include "decode/count/totals.h"

#include <algorithm>
#include <tuple>

namespace cstrace::decode {
namespace {

template <typename Entry, typename Key, typename... Counts>
void total_by(std::vector<Entry>& entries, Key key, Counts... counts) {
    // The usual input is one sorted list, or two sorted lists end to end, which a merge puts in order.
    const auto second = std::ranges::is_sorted_until(entries, {}, key);
    if (!std::ranges::is_sorted(second, entries.end(), {}, key)) std::ranges::sort(second, entries.end(), {}, key);
    std::ranges::inplace_merge(entries, second, {}, key);
    size_t kept = 0;
    for (Entry& entry : entries) {
        if (kept != 0 && key(entries[kept - 1]) == key(entry)) {
            ((entries[kept - 1].*counts += entry.*counts), ...);
        } else if (&entries[kept++] != &entry) {
            entries[kept - 1] = std::move(entry);
        }
    }
    entries.resize(kept);
}

}  // namespace

void total_up(std::vector<RangeCount>& ranges) {
    const auto key = [](const RangeCount& range) { return std::tie(range.start, range.end, range.isa); };
    total_by(ranges, key, &RangeCount::count);
}

void total_up(std::vector<BranchCount>& branches) {
    const auto key = [](const BranchCount& branch) { return branch.address; };
    total_by(branches, key, &BranchCount::taken, &BranchCount::not_taken);
}

void total_up(std::vector<ConditionCount>& conditions) {
    const auto key = [](const ConditionCount& condition) { return condition.address; };
    total_by(conditions, key, &ConditionCount::held, &ConditionCount::failed);
}

void total_up(std::vector<EdgeCount>& edges) {
    const auto key = [](const EdgeCount& edge) {
        return std::tie(edge.from, edge.to, edge.to_binary, edge.flow, edge.indirect);
    };
    total_by(edges, key, &EdgeCount::count);
}

void total_up(std::vector<FunctionCount>& functions) {
    const auto key = [](const FunctionCount& function) { return std::tie(function.address, function.name); };
    total_by(functions, key, &FunctionCount::instructions, &FunctionCount::calls, &FunctionCount::cycles);
}

void total_up(std::vector<SourceCount>& sources) {
    const auto key = [](const SourceCount& source) { return std::tie(source.sink, source.trace_id, source.cpu); };
    total_by(sources, key, &SourceCount::instructions);
}

void total_up(std::vector<ThreadCount>& threads) {
    const auto key = [](const ThreadCount& thread) { return std::tie(thread.pid, thread.tid, thread.comm); };
    total_by(threads, key, &ThreadCount::instructions);
}

}  // namespace cstrace::decode
