// In A32 and T32 a table follows its jump, and has one of these forms:
//
//     tbb [pc, r0], tbh [pc, r0, lsl #1]                 bytes or halfwords: half the distance from the table
//     ldr pc, [...], or ldr r0, [...]; mov pc, r0        words: addresses
//     ldr r0, [r1, ...]; add pc, r1, r0, or add; bx      words: distances from the table
//     addls pc, pc, r0, lsl #2, or add; mov pc, r1       branch instructions
#include <algorithm>

#include "disasm/flow/jump_table.h"
#include "disasm/flow/operands.h"

namespace cstrace::disasm {
namespace {

using TableEntries = std::vector<JumpTable::Entry>;

// Empty unless every entry leads to an instruction of the function. If `count` is 0, the table ends with the data.
template <typename Stored, typename ToAddress>
TableEntries read_inline_entries(const FunctionGraph& graph, const Image& image, uint64_t start, uint32_t count,
                                 ToAddress to_address) {
    const auto after = std::ranges::lower_bound(graph.code(), start, {}, &Instruction::address);
    const Bytes bytes = image.code_at(start);
    // Without mapping symbols the table looks like code, and only `count` tells its size.
    const size_t room = after == graph.code().end() ? 0 : (after->address - start) / sizeof(Stored);
    const size_t size = count != 0 ? count : room;
    if (bytes.size() < size * sizeof(Stored)) return {};
    TableEntries entries;
    for (size_t entry = 0; entry < size; ++entry) {
        const auto stored = load<Stored>(&bytes[entry * sizeof(Stored)]);
        const auto target = graph.index_at(static_cast<uint32_t>(to_address(stored)) & ~1U);
        const bool is_padding = count == 0 && sizeof(Stored) == 1 && entry + 1 == size && stored == 0;
        if (!target && !is_padding) return {};
        if (target) entries.push_back({*target, *target});
    }
    return entries;
}

TableEntries read_branch_entries(const FunctionGraph& graph, uint64_t start, uint32_t count) {
    TableEntries entries;
    for (uint64_t address = start; entries.size() < count; address += 4) {
        const auto landing = graph.index_at(address);
        if (!landing) return {};
        // GCC leaves out the last branch when its target comes next.
        const bool is_branch = !graph.falls_through(*landing) && graph.jumps_from(*landing).size() == 1;
        if (!is_branch && entries.size() + 1 < count) return {};
        entries.push_back({*landing, is_branch ? graph.jumps_from(*landing).front() : *landing});
    }
    return entries;
}

std::optional<UnsignedBound> bound_before(const FunctionGraph& graph, FunctionGraph::Index jump) {
    if (graph[jump].branch.conditional) return unsigned_bound(graph, jump);
    constexpr FunctionGraph::Index farthest = 12;
    const auto branches = graph.search_back(jump, [](const auto& one) { return one.branch.conditional; }).nearest;
    if (branches.size() != 1 || (branches.front() < jump && jump - branches.front() > farthest)) return std::nullopt;
    return unsigned_bound(graph, branches.front());
}

}  // namespace

std::optional<JumpTable> read_aarch32_jump_table(const FunctionGraph& graph, const Image& image,
                                                 FunctionGraph::Index jump) {
    const Instruction& instruction = graph[jump];
    JumpTable table{jump};
    // For Armv6-M, GCC calls a helper that all switches share, so the trace's counts cannot tell their cases apart.
    if (instruction.branch.flow == Flow::call) {
        return Callees(image).name_of(instruction).starts_with("__gnu_thumb1_case_") ? std::optional(table)
                                                                                     : std::nullopt;
    }
    const std::optional<UnsignedBound> bound = bound_before(graph, jump);
    const uint32_t count = bound ? bound->values : 0;
    const bool is_table_branch = instruction.isa == Isa::t32 && (instruction.word & 0xffffffe0) == 0xe8dff000;
    // In A32 the PC reads as two instructions on, and the one between branches to the default.
    const bool reads_pc = instruction.isa == Isa::a32 && bit_field(instruction.word, 16, 4) == 15 &&
                          (instruction.word & 0x0ffffff0) != 0x012fff10;
    const uint64_t start =
        is_table_branch ? instruction.end() : (instruction.end() + (reads_pc ? 7 : 3)) & ~uint64_t{3};
    const bool is_data = !isa_at(image, start);

    if (is_table_branch) {
        const auto to_address = [&](uint32_t halves) { return start + uint64_t{2} * halves; };
        table.entries = bit_field(instruction.word, 4, 1) != 0
                            ? read_inline_entries<uint16_t>(graph, image, start, count, to_address)
                            : read_inline_entries<uint8_t>(graph, image, start, count, to_address);
    } else if (is_data) {
        for (const uint64_t base : {start, uint64_t{0}}) {
            const auto to_address = [&](uint32_t word) { return base + word; };
            if (table.entries.empty())
                table.entries = read_inline_entries<uint32_t>(graph, image, start, count, to_address);
        }
    } else if (count > 1) {
        table.entries = read_branch_entries(graph, start, count);
    }
    if (table.entries.empty()) return is_table_branch || reads_pc ? std::optional(table) : std::nullopt;
    if (bound) table.range_checks.push_back(bound->check);
    return table;
}

}  // namespace cstrace::disasm
