#include "decode/count/make_profile.h"

#include <algorithm>

#include "decode/count/conditions.h"
#include "decode/count/totals.h"

namespace cstrace::decode {
namespace {

// A block's counts, with its addresses at hand for sorting. Sorted blocks give sorted ranges, branches and direct
// edges, so one sort does for all three lists.
struct SortedBlock {
    uint64_t start;
    uint64_t end;
    const Block* block;
    std::array<uint64_t, 2> runs;
    uint64_t cycles;

    uint64_t last_address() const { return end - block->last_size; }
};

// Blocks lie in memory in the order in which they first ran, so each step through the sorted ones would miss the cache.
void prefetch_after(const SortedBlock& sorted, std::span<const SortedBlock> all) {
    constexpr size_t distance = 16;
    const Block* const block = all[std::min(&sorted - all.data() + distance, all.size() - 1)].block;
    __builtin_prefetch(&block->start);
    __builtin_prefetch(&block->last);
    __builtin_prefetch(&block->target.address);
}

struct SortedJump {
    uint64_t from;
    Counter::Jump jump;
    uint64_t count;
};

// The counts of all jobs in one build of a binary, which may have been mapped from several paths.
struct Build {
    const Binary* binary = nullptr;  // the copy whose path sorts first
    LargeVector<SortedBlock> blocks;
    LargeVector<SortedJump> jumps;
};

EdgeCount make_edge(const Block& from, const Location& to, uint64_t count) {
    EdgeCount edge{from.last_address(), to.address, "", from.last.flow, from.last.indirect, count};
    if (to.binary == nullptr || !to.binary->image) edge.to = 0;
    if (to.binary != from.start.binary)
        edge.to_binary = to.binary != nullptr ? to.binary->path : EdgeCount::unknown_binary;
    return edge;
}

// Every taken indirect branch is first counted as an edge to an unknown target, and each target that the trace gave is
// then taken off that edge. A `ret` that ran 10 times, with 9 targets traced, leaves an unknown edge with a count of 1.
std::vector<EdgeCount> count_edges(const Build& build) {
    std::vector<EdgeCount> edges;
    std::vector<EdgeCount> seen;
    reserve_large(edges, build.blocks.size() + build.jumps.size());
    reserve_large(seen, build.jumps.size());
    for (const SortedBlock& sorted : build.blocks) {
        prefetch_after(sorted, build.blocks);
        if (sorted.runs[1] != 0) edges.push_back(make_edge(*sorted.block, sorted.block->target, sorted.runs[1]));
    }
    total_up(edges);
    for (const auto& [from, jump, count] : build.jumps) {
        seen.push_back(make_edge(*jump.from, {jump.to_binary, jump.to}, count));
        const auto unknown = std::ranges::lower_bound(edges, from, {}, &EdgeCount::from);
        if (unknown != edges.end()) unknown->count -= std::min(unknown->count, count);
    }
    std::erase_if(edges, [](const EdgeCount& edge) { return edge.count == 0; });
    edges.insert(edges.end(), std::make_move_iterator(seen.begin()), std::make_move_iterator(seen.end()));
    total_up(edges);
    return edges;
}

uint64_t count_instructions(const disasm::Image& image, disasm::Isa isa, uint64_t start, uint64_t end) {
    if (isa != disasm::Isa::t32) return (end - start) / 4;
    const Bytes code = image.code_at(start);
    uint64_t count = 0;
    for (size_t at = 0; at + 2 <= std::min<uint64_t>(end - start, code.size()); ++count) {
        at += disasm::t32_size(load<uint16_t>(code.data() + at));
    }
    return count;
}

std::vector<FunctionCount> count_functions(const BinaryProfile& binary, std::span<const SortedBlock> blocks) {
    const disasm::Image& image = *binary.image;
    const std::span<const disasm::Symbol> symbols = image.symbols();
    std::vector<FunctionCount> functions;  // by address, since the ranges are
    const auto ends_after = [](const disasm::Symbol& symbol) { return symbol.address + symbol.size; };
    const auto entry_for = [&](uint64_t address) {
        return std::ranges::lower_bound(functions, address, {}, &FunctionCount::address);
    };
    for (const RangeCount& range : binary.ranges) {
        auto symbol = std::ranges::upper_bound(symbols, range.start, {}, ends_after);
        for (; symbol != symbols.end() && symbol->address < range.end; ++symbol) {
            auto function = entry_for(symbol->address);
            if (function == functions.end()) {
                function = functions.insert(function, {symbol->address, disasm::demangle(symbol->name)});
            }
            const uint64_t start = std::max(range.start, symbol->address);
            const uint64_t end = std::min(range.end, ends_after(*symbol));
            function->instructions += range.count * count_instructions(image, range.isa, start, end);
            if (start == symbol->address) function->calls += range.count;
        }
    }
    const auto function_at = [&](uint64_t address) -> FunctionCount* {
        const disasm::Symbol* symbol = image.symbol_at(address);
        const auto function = symbol != nullptr ? entry_for(symbol->address) : functions.end();
        return function != functions.end() && function->address == symbol->address ? &*function : nullptr;
    };
    for (const EdgeCount& edge : binary.edges) {
        if (edge.flow != disasm::Flow::jump || edge.to > edge.from || !edge.to_binary.empty()) continue;
        FunctionCount* function = function_at(edge.from);
        if (function != nullptr && function->address == edge.to)
            function->calls -= std::min(function->calls, edge.count);
    }
    for (const SortedBlock& sorted : blocks) {
        if (sorted.cycles == 0) continue;
        if (FunctionCount* function = function_at(sorted.last_address())) function->cycles += sorted.cycles;
    }
    return functions;
}

BinaryProfile profile_build(Build& build) {
    std::ranges::sort(build.blocks, {}, [](const SortedBlock& sorted) { return std::pair(sorted.start, sorted.end); });
    std::ranges::sort(build.jumps, {}, [](const SortedJump& sorted) { return std::pair(sorted.from, sorted.jump.to); });
    BinaryProfile binary{.path = build.binary->path, .build_id = build.binary->build_id, .image = build.binary->image};
    binary.code_hash = build.binary->code_hash;
    reserve_large(binary.ranges, build.blocks.size());
    binary.branches.reserve(build.blocks.size());
    for (const SortedBlock& sorted : build.blocks) {
        prefetch_after(sorted, build.blocks);
        const Block& block = *sorted.block;
        const auto [not_taken, taken] = sorted.runs;
        binary.instructions += (not_taken + taken) * block.instructions;
        binary.ranges.push_back({sorted.start, sorted.end, block.isa, not_taken + taken});
        // ETMv3 shows no IT blocks, so there only a miss proves that a T32 branch has a condition.
        const bool conditional = block.last.conditional || (block.isa == disasm::Isa::t32 && not_taken != 0);
        if (block.last.is_branch() && conditional) binary.branches.push_back({block.last_address(), taken, not_taken});
    }
    total_up(binary.ranges);
    total_up(binary.branches);
    binary.edges = count_edges(build);
    binary.functions = count_functions(binary, build.blocks);
    return binary;
}

class Builds {
public:
    void add(const Counter& counter) {
        counter.for_each_block([this](const Counter::BlockCount& count) {
            const Block& block = *count.block;
            of(block).blocks.push_back({block.start.address, block.end(), &block, count.runs, count.cycles});
        });
        counter.for_each_jump([this](const Counter::Jump& jump, uint64_t count) {
            of(*jump.from).jumps.push_back({jump.from->last_address(), jump, count});
        });
    }

    std::vector<BinaryProfile> profiles() {
        std::vector<BinaryProfile> binaries;
        binaries.reserve(builds_.size());
        for (auto& [key, build] : builds_) binaries.push_back(profile_build(build));
        std::ranges::sort(binaries, {},
                          [](const BinaryProfile& each) { return std::tie(each.path, each.build_id, each.code_hash); });
        return binaries;
    }

private:
    Build& of(const Block& block) {
        const Binary* binary = block.start.binary;
        Build*& build = by_binary_[binary];
        if (build != nullptr) return *build;
        build = &builds_[{binary->id(), binary->build_id.empty() ? binary->path : ""}];
        if (build->binary == nullptr || binary->path < build->binary->path) build->binary = binary;
        return *build;
    }

    // Files with no build ID are one build only at one path, since a hash of their code ignores their symbols.
    std::map<std::pair<CodeId, std::string>, Build> builds_;
    std::map<const Binary*, Build*> by_binary_;
};

}  // namespace

Profile make_profile(const tracefile::Trace& trace, std::span<const Counter* const> counters) {
    Profile profile{.emulated = trace.origin.emulated, .filtered = trace.origin.filtered};
    Builds builds;
    for (const Counter* counter : counters) {
        builds.add(*counter);
        for (const auto& [context, instructions] : counter->instructions()) {
            if (instructions == 0) continue;
            const tracefile::Source& source = trace.sources[context.first];
            const Thread& thread = *context.second;
            profile.instructions += instructions;
            profile.sources.push_back({source.sink, source.trace_id, source.cpu, instructions});
            profile.threads.push_back({thread.pid, thread.tid, thread.comm, instructions});
        }
    }
    total_up(profile.sources);
    total_up(profile.threads);
    profile.binaries = builds.profiles();
    add_conditions(profile, trace);
    return profile;
}

}  // namespace cstrace::decode
