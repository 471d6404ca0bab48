// In A64 a table lies among the constants, and holds offsets from a label:
//
//     GCC                               Clang
//     cmp   w0, #15                     cmp   w8, #15
//     b.hi  default                     b.hi  default
//     adrp  x1, table                   adrp  x9, table
//     add   x1, x1, :lo12:table         add   x9, x9, :lo12:table
//     ldrb  w0, [x1, w0, uxtw]          adr   x10, label
//     adr   x1, label                   ldrb  w11, [x9, x8]
//     add   x0, x1, w0, sxtb #2         add   x10, x10, x11, lsl #2
//     br    x0                          br    x10
//
// The optimiser moves these instructions apart, even out of a loop or onto the stack, so each register is followed back
// to where it was written.
#include <algorithm>
#include <set>

#include "disasm/flow/jump_table.h"
#include "disasm/flow/operands.h"

namespace cstrace::disasm {
namespace {

using a64::rd;
using a64::rm;
using a64::rn;

constexpr bool is_indexed_load(uint32_t word) { return (word & 0x3f200c00) == 0x38200800 && (word & 0x00c00000) != 0; }

struct MemorySlot {
    unsigned base = 0;
    int64_t offset = 0;
    bool is_store = false;
};

// Of LDR, STR, LDUR and STUR with a constant offset.
std::optional<MemorySlot> slot_of(uint32_t word) {
    const bool is_store = (word & 0x00c00000) == 0;
    if ((word & 0x3f000000) == 0x39000000)
        return MemorySlot{rn(word), bit_field(word, 10, 12) << (word >> 30), is_store};
    if ((word & 0x3f200c00) == 0x38000000)
        return MemorySlot{rn(word), sign_extended(bit_field(word, 12, 9), 9), is_store};
    return std::nullopt;
}

// Follows the value of a register back through the function.
class ValueTracer {
public:
    using Index = FunctionGraph::Index;

    explicit ValueTracer(const FunctionGraph& graph) : graph_(graph) {}

    // The instructions that may have worked out what a register holds just before `at`, through copies and spills.
    FunctionGraph::Found writers(unsigned number, Index at, int depth = deepest) const {
        const FunctionGraph::Found direct =
            graph_.search_back(at, [&](const Instruction& one) { return a64::writes_register(one, number); });
        FunctionGraph::Found found{.reaches_entry = direct.reaches_entry};
        for (const Index writer : direct.nearest) {
            const auto copied = depth > 0 && direct.nearest.size() <= widest ? copy_source(writer) : std::nullopt;
            const FunctionGraph::Found more =
                copied ? writers(copied->first, copied->second, depth - 1) : FunctionGraph::Found{{writer}};
            found.nearest.insert(found.nearest.end(), more.nearest.begin(), more.nearest.end());
            found.reaches_entry |= more.reaches_entry;
        }
        return found;
    }

    std::optional<Index> only_writer(unsigned number, Index at) const {
        const std::vector<Index> all = writers(number, at).nearest;
        return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
    }

    // Writers that make no address are passed over: they are on paths that cannot happen, such as on from a call that
    // never returns.
    std::optional<uint64_t> address_in(unsigned number, Index at, int depth = 2) const {
        std::set<uint64_t> addresses;
        for (const Index writer : writers(number, at).nearest) {
            const uint32_t word = graph_[writer].word;
            const uint64_t pc = graph_[writer].address;
            const int64_t offset = sign_extended(bit_field(word, 5, 19) << 2 | bit_field(word, 29, 2), 21);
            if ((word & 0x9f000000) == 0x10000000) addresses.insert(pc + offset);                              // ADR
            if ((word & 0x9f000000) == 0x90000000) addresses.insert((pc & ~uint64_t{0xfff}) + offset * 4096);  // ADRP
            if ((word & 0xffc00000) != 0x91000000 || depth == 0 || rn(word) == 31) continue;                   // ADD
            if (const auto base = address_in(rn(word), writer, depth - 1))
                addresses.insert(*base + bit_field(word, 10, 12));
        }
        return addresses.size() == 1 ? std::optional(*addresses.begin()) : std::nullopt;
    }

    // Two writers with the same operation count as one, since unoptimised code loads a variable anew for each use.
    bool may_be_equal(unsigned first, Index first_at, unsigned second, Index second_at) const {
        const FunctionGraph::Found one = writers(first, first_at);
        const FunctionGraph::Found other = writers(second, second_at);
        const auto same = [&](Index left, Index right) { return graph_[left].word >> 5 == graph_[right].word >> 5; };
        return (one.reaches_entry && other.reaches_entry) ||
               std::ranges::find_first_of(one.nearest, other.nearest, same) != one.nearest.end();
    }

private:
    static constexpr int deepest = 4;
    static constexpr size_t widest = 4;

    // The register that `writer` copies, and where it is read.
    std::optional<std::pair<unsigned, Index>> copy_source(Index writer) const {
        if (const auto source = a64::copied_register(graph_[writer].word)) return std::pair(*source, writer);
        const std::optional<MemorySlot> loaded = slot_of(graph_[writer].word);
        if (!loaded || (loaded->base != 31 && loaded->base != 29)) return std::nullopt;
        const std::vector<Index> stores = graph_
                                              .search_back(writer,
                                                           [&](const Instruction& one) {
                                                               const std::optional<MemorySlot> slot = slot_of(one.word);
                                                               return slot && slot->is_store &&
                                                                      slot->base == loaded->base &&
                                                                      slot->offset == loaded->offset;
                                                           })
                                              .nearest;
        if (stores.size() != 1) return std::nullopt;
        return std::pair(rd(graph_[stores.front()].word), stores.front());
    }

    const FunctionGraph& graph_;
};

// How an entry becomes an address.
struct TableForm {
    FunctionGraph::Index load = 0;
    std::optional<uint64_t> label = 0;
    unsigned shift = 0;
    bool is_signed = false;
};

std::optional<TableForm> table_form(const FunctionGraph& graph, const ValueTracer& tracer, FunctionGraph::Index jump) {
    const auto sum = tracer.only_writer(rn(graph[jump].word), jump);
    if (!sum) return std::nullopt;
    const uint32_t word = graph[*sum].word;
    if (is_indexed_load(word)) return TableForm{*sum};
    const bool extends = (word & 0xffe00000) == 0x8b200000;
    if (!extends && (word & 0xffe00000) != 0x8b000000) return std::nullopt;
    for (const auto& [label, entry] : {std::pair(rn(word), rm(word)), {rm(word), rn(word)}}) {
        const auto load = tracer.only_writer(entry, *sum);
        if (!load || !is_indexed_load(graph[*load].word)) continue;
        const bool is_signed = (extends && bit_field(word, 15, 1) != 0) || bit_field(graph[*load].word, 23, 1) != 0;
        return TableForm{*load, tracer.address_in(label, *sum), bit_field(word, 10, extends ? 3 : 6), is_signed};
    }
    return std::nullopt;
}

// From the range checks, which it adds to `table`, or else from a mask, as in `switch (x & 7)`. 0 if it is not known.
uint32_t count_entries(const FunctionGraph& graph, const ValueTracer& tracer, FunctionGraph::Index load,
                       JumpTable& table) {
    const unsigned index = rm(graph[load].word);
    uint32_t entries = 0;
    for (const auto branch : graph.search_back(load, [](const auto& one) { return one.branch.conditional; }).nearest) {
        const std::optional<UnsignedBound> bound = unsigned_bound(graph, branch);
        if (!bound || !tracer.may_be_equal(rn(graph[bound->comparison].word), bound->comparison, index, load)) continue;
        table.range_checks.push_back(bound->check);
        entries = std::max(entries, bound->values);
    }
    const auto mask = entries == 0 ? tracer.only_writer(index, load) : std::nullopt;
    if (!mask) return entries;
    const uint32_t word = graph[*mask].word;
    const uint32_t width = bit_field(word, 10, 6) - bit_field(word, 16, 6) + 1;
    const bool is_mask = (word & 0x7fbf0000) == 0x12000000 || (word & 0x7f800000) == 0x53000000;  // AND, UBFX, LSR
    return is_mask && width <= 6 ? 1U << width : 0;
}

}  // namespace

std::optional<JumpTable> read_a64_jump_table(const FunctionGraph& graph, const Image& image,
                                             FunctionGraph::Index jump) {
    const ValueTracer tracer(graph);
    const std::optional<TableForm> form = table_form(graph, tracer, jump);
    if (!form) return std::nullopt;
    // A table of whole addresses may be one of functions, for a tail call.
    auto unread = form->label == 0U ? std::nullopt : std::optional(JumpTable{jump});

    JumpTable table{jump};
    const uint32_t load = graph[form->load].word;
    const size_t size = size_t{1} << (load >> 30);
    const uint32_t entries = count_entries(graph, tracer, form->load, table);
    const std::optional<uint64_t> address = tracer.address_in(rn(load), form->load);
    if (!address || !form->label || entries == 0) return unread;
    const Bytes bytes = image.code_at(*address);
    if (bytes.size() < entries * size) return unread;
    for (size_t entry = 0; entry < entries; ++entry) {
        uint64_t value = 0;
        std::memcpy(&value, &bytes[entry * size], size);
        if (form->is_signed) value = sign_extended(value, 8 * size);
        const uint64_t destination = *form->label + (value << form->shift);
        // Clang points the entries that cannot happen at the end of the function.
        if (destination == graph.code().back().end()) continue;
        const auto target = graph.index_at(destination);
        if (!target) return unread;
        table.entries.push_back({*target, *target});
    }
    return table;
}

std::optional<FunctionGraph::Index> guarded_table_load(const FunctionGraph& graph, FunctionGraph::Index branch) {
    const std::optional<UnsignedBound> bound =
        graph[branch].isa == Isa::a64 ? unsigned_bound(graph, branch) : std::nullopt;
    if (!bound) return std::nullopt;
    const ValueTracer tracer(graph);
    auto index = graph.index_at(bound->check.leaves_when_taken ? graph[branch].end() : graph[branch].branch.target);
    for (; index && !graph[*index].branch.is_branch() && graph.falls_through(*index); ++*index) {
        if (is_indexed_load(graph[*index].word & ~(1U << 26)) && tracer.address_in(rn(graph[*index].word), *index))
            return index;
    }
    return std::nullopt;
}

}  // namespace cstrace::disasm
