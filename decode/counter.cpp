#include "decode/counter.h"

#include <algorithm>

#include "decode/totals.h"

namespace cstrace::decode {
namespace {

// One build's counts, while they are being gathered.
struct Gathered {
    BinaryProfile profile;
    std::vector<std::pair<uint64_t, uint64_t>> cycles;  // by the address of a run's last instruction
};

class Gatherer {
public:
    void add(const Counter& counter) {
        // Each taken branch with no fixed target starts as an edge to nowhere, and each target that was seen moves one
        // from there. The two may be in different counters, so a count can wrap below zero until all are added up.
        for (const auto& [jump, count] : counter.jumps()) {
            add_edge(*jump.from, {jump.to_binary, jump.to}, count);
            add_edge(*jump.from, {}, -count);
        }
        for (const auto& [block, runs, cycles] : counter.blocks()) {
            if (block == nullptr) continue;
            const auto [not_taken, taken] = runs;
            Gathered& build = build_of(block->start.binary);
            build.profile.instructions += (not_taken + taken) * block->instructions;
            build.profile.ranges.push_back({block->start.address, block->end(), block->isa, not_taken + taken});
            if (cycles != 0) build.cycles.emplace_back(block->last_address(), cycles);
            // ETMv3 shows no IT blocks, so there only a miss proves that a T32 branch has a condition.
            const bool conditional = block->last.conditional || (block->isa == disasm::Isa::t32 && not_taken != 0);
            if (block->last.is_branch() && conditional) {
                build.profile.branches.push_back({block->last_address(), taken, not_taken});
            }
            if (taken != 0) add_edge(*block, block->target, taken);
        }
    }

    std::vector<BinaryProfile> finish();

private:
    Gathered& build_of(const Binary* binary) {
        if (binary == last_binary_) return *last_build_;
        Gathered& build = builds_[{binary->build_id, binary->build_id.empty() ? binary->path : ""}];
        if (!build.profile.image || binary->path < build.profile.path) {
            build.profile.path = binary->path;
            build.profile.build_id = binary->build_id;
            build.profile.image = binary->image;
        }
        last_binary_ = binary;
        return *(last_build_ = &build);
    }

    void add_edge(const Block& from, const Location& to, uint64_t count) {
        EdgeCount edge{from.last_address(), to.address, "", from.last.flow, from.last.indirect, count};
        if (to.binary == nullptr || !to.binary->image) edge.to = 0;
        if (to.binary != from.start.binary)
            edge.to_binary = to.binary != nullptr ? to.binary->path : EdgeCount::unknown_binary;
        build_of(from.start.binary).profile.edges.push_back(std::move(edge));
    }

    std::map<std::pair<std::string, std::string>, Gathered> builds_;
    const Binary* last_binary_ = nullptr;
    Gathered* last_build_ = nullptr;
};

uint64_t count_instructions(const disasm::Image& image, disasm::Isa isa, uint64_t start, uint64_t end) {
    if (isa != disasm::Isa::t32) return (end - start) / 4;
    const Bytes code = image.code_at(start);
    uint64_t count = 0;
    for (size_t at = 0; at + 2 <= std::min<uint64_t>(end - start, code.size()); ++count) {
        at += disasm::t32_size(load<uint16_t>(code.data() + at));
    }
    return count;
}

std::vector<FunctionCount> count_functions(const Gathered& build) {
    const disasm::Image& image = *build.profile.image;
    const std::span<const disasm::Symbol> symbols = image.symbols();
    std::vector<FunctionCount> functions;  // by address, since the ranges are
    const auto ends_after = [](const disasm::Symbol& symbol) { return symbol.address + symbol.size; };
    const auto entry_for = [&](uint64_t address) {
        return std::ranges::lower_bound(functions, address, {}, &FunctionCount::address);
    };
    for (const RangeCount& range : build.profile.ranges) {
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
    for (const EdgeCount& edge : build.profile.edges) {
        if (edge.flow != disasm::Flow::jump || edge.to > edge.from || !edge.to_binary.empty()) continue;
        FunctionCount* function = function_at(edge.from);
        if (function != nullptr && function->address == edge.to)
            function->calls -= std::min(function->calls, edge.count);
    }
    for (const auto& [address, cycles] : build.cycles) {
        if (FunctionCount* function = function_at(address)) function->cycles += cycles;
    }
    return functions;
}

std::vector<BinaryProfile> Gatherer::finish() {
    std::vector<BinaryProfile> binaries;
    for (auto& [key, build] : builds_) {
        BinaryProfile& binary = build.profile;
        if (binary.build_id.empty()) binary.code_hash = hash_code(*binary.image);
        total_up(binary.ranges);
        total_up(binary.branches);
        total_up(binary.edges);
        std::erase_if(binary.edges, [](const EdgeCount& edge) { return edge.count == 0; });
        binary.functions = count_functions(build);
        binaries.push_back(std::move(binary));
    }
    std::ranges::sort(binaries, {}, [](const BinaryProfile& each) { return std::tie(each.path, each.build_id); });
    return binaries;
}

}  // namespace

void Counter::on_context(const Context& context) {
    context_instructions_ = &instructions_[{context.source, context.thread}];
}

void Counter::on_cycles(uint32_t elapsed) {
    if (last_run_) blocks_[*last_run_].cycles += elapsed;
}

void Counter::add_jumps(const Block& from, const Location& to, uint64_t count) {
    jumps_[{&from, to.binary, to.address}] += count;
}

Profile make_profile(const tracefile::Trace& trace, std::span<const Counter* const> counters) {
    Profile profile{.emulated = trace.origin.emulated, .filtered = trace.origin.filtered};
    Gatherer gatherer;
    for (const Counter* counter : counters) {
        gatherer.add(*counter);
        for (const auto& [context, instructions] : counter->instructions()) {
            if (instructions == 0) continue;
            const tracefile::Source& source = trace.sources[context.first];
            const Thread& thread = *context.second;
            profile.instructions += instructions;
            profile.sources.push_back({source.buffer, source.trace_id, source.cpu, instructions});
            profile.threads.push_back({thread.pid, thread.tid, thread.comm, instructions});
        }
    }
    total_up(profile.sources);
    total_up(profile.threads);
    profile.binaries = gatherer.finish();
    return profile;
}

}  // namespace cstrace::decode
