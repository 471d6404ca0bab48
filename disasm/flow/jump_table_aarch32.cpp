// In A32 and T32 a table follows its jump, and has one of these forms:
//
//     tbb [pc, r0], tbh [pc, r0, lsl #1]                 bytes or halfwords: half the distance from the table
//     ldr pc, [...], or ldr r0, [...]; mov pc, r0        words: addresses
//     ldr r0, [r1, ...]; add pc, r1, r0, or add; bx      words: distances from the table
//     addls pc, pc, r0, lsl #2, or add; mov pc, r1       branch instructions
//
// From version 14, GCC keeps an A32 table among the constants instead:
//
//     ldrb r0, [r3, r0]; add pc, pc, r0, lsl #2          bytes or halfwords: a quarter of the distance from the PC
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

// The address that A32 code loads from a literal and, if it is position-independent, adds to the PC.
std::optional<uint32_t> address_in(const FunctionGraph& graph, const Image& image, uint32_t number,
                                   FunctionGraph::Index at) {
    const uint32_t load_literal = 0xe59f0000 | number << 12;
    const uint32_t add_pc = 0xe08f0000 | number << 12 | number;
    const auto is_writer = [&](const Instruction& one) {
        return (one.word & ~0xfffU) == load_literal || one.word == add_pc;
    };
    uint32_t sum = 0;
    for (int step = 0; step < 2; ++step) {
        const auto writers = graph.search_back(at, is_writer).nearest;
        if (writers.size() != 1) break;
        at = writers.front();
        const auto pc = static_cast<uint32_t>(graph[at].address + 8);
        if (graph[at].word != add_pc) {
            const Bytes literal = image.code_at(pc + bit_field(graph[at].word, 0, 12));
            if (literal.size() < sizeof sum) break;
            return sum + load<uint32_t>(literal.data());
        }
        sum = pc;
    }
    return std::nullopt;
}

// Nothing unless `jump` adds to the PC what the instruction before it loads. Empty if the table cannot be read.
std::optional<TableEntries> read_distant_entries(const FunctionGraph& graph, const Image& image,
                                                 FunctionGraph::Index jump, uint32_t count) {
    if (jump == 0 || graph[jump].isa != Isa::a32 || (graph[jump].word & ~0xfU) != 0xe08ff100) return std::nullopt;
    const uint32_t word = graph[jump - 1].word;
    const bool is_ldrb = (word & 0xfff00ff0) == 0xe7d00000;
    const bool is_other_load = (word & 0xfff00f90) == 0xe1900090;  // LDRH, LDRSB or LDRSH
    if (!is_ldrb && !is_other_load) return std::nullopt;
    const size_t width = is_other_load && bit_field(word, 5, 1) != 0 ? 2 : 1;
    const bool is_signed = is_other_load && bit_field(word, 6, 1) != 0;

    const std::optional<uint32_t> start = address_in(graph, image, bit_field(word, 16, 4), jump - 1);
    const Bytes bytes = start ? image.code_at(*start) : Bytes();
    if (bytes.size() < count * width) return TableEntries();
    TableEntries entries;
    for (size_t entry = 0; entry < count; ++entry) {
        int64_t words = width == 2 ? load<uint16_t>(&bytes[2 * entry]) : bytes[entry];
        if (is_signed) words = sign_extended(words, 8 * width);
        const auto target = graph.index_at(graph[jump].address + 8 + 4 * words);
        if (!target) return TableEntries();
        entries.push_back({*target, *target});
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
    } else if (auto distant = read_distant_entries(graph, image, jump, count)) {
        table.entries = std::move(*distant);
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
