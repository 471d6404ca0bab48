#include "decode/block/graph.h"

#include <algorithm>
#include <bit>

#include "disasm/instructions.h"

namespace cstrace::decode {
namespace {

using disasm::Flow;

constexpr size_t longest_block = size_t{1} << 30;

disasm::Branch classify_at(const CodeAt& code, size_t offset) {
    return disasm::a64::classify(load<uint32_t>(code.bytes.data() + offset), code.location.address + offset);
}

void find_target(Block& block, const AddressSpace& space) {
    if (block.has_fixed_target()) block.target = space.at(block.last.target + block.start.bias).location;
}

void describe_a64(SpanBlock& found, const CodeAt& code) {
    Block& block = found.block;
    for (size_t offset = 0; offset < block.size; offset += 4) {
        found.has_inner_branch |= block.last.is_branch();
        block.last = classify_at(code, offset);
    }
    found.ends_in_system_call = disasm::a64::is_system_call(load<uint32_t>(code.bytes.data() + block.size - 4));
}

// OpenCSD before 1.6.1 does not know that a branch in an IT block is conditional.
void describe_t32(Block& block, Bytes code) {
    block.instructions = 0;
    int under_condition = 0;
    for (size_t offset = 0; offset + 2 <= block.size; offset += block.last_size, ++block.instructions) {
        const auto first = load<uint16_t>(code.data() + offset);
        block.last_size = disasm::t32_size(first);
        if (offset + block.last_size >= block.size)
            block.last.conditional |= block.last.is_branch() && under_condition > 0;
        const bool is_it = (first & 0xff00) == 0xbf00 && (first & 15) != 0;
        under_condition = is_it ? 4 - std::countr_zero(first) : under_condition - 1;
    }
}

bool has_inner_aarch32_branch(const Block& block, Bytes code) {
    for (size_t offset = 0;;) {
        const disasm::Instruction next = disasm::read_instruction(block.isa, code.subspan(offset), 0);
        offset += next.size;
        if (next.size == 0 || offset >= block.size) return false;
        if (next.branch.is_branch()) return true;
    }
}

}  // namespace

Node& Graph::discover(uint64_t address) {
    Node& node = owner_.make<Node>();
    const CodeAt code = space_.at(address);
    node.graph = this;
    node.absence = code.absence;
    Block& block = node.block;
    block.start = code.location;
    const size_t available = std::min(code.bytes.size(), longest_block);
    for (; block.size + 4 <= available && block.last.flow == Flow::none; block.size += 4) {
        const disasm::Branch branch = classify_at(code, block.size);
        if (branch.flow != Flow::wait || waits_take_atoms_) block.last = branch;
    }
    block.instructions = block.size / 4;
    find_target(block, space_);
    if (block.last.flow != Flow::none) node.allowed = {can_fall_through(block), true};
    return node;
}

Graph& Blocks::graph(const AddressSpace& space, bool waits_take_atoms) {
    return graphs_.try_emplace({&space, waits_take_atoms}, space, waits_take_atoms, *this).first->second;
}

const SpanBlock& Blocks::of(const Span& span, const disasm::Branch& last) {
    const SpanBlock*& known = spans_[span];
    if (known != nullptr) return *known;
    auto& found = make<SpanBlock>();
    known = &found;
    const CodeAt code = span.space->at(span.start);
    Block& block = found.block;
    block.start = code.location;
    block.isa = span.isa;
    block.condition_failed = span.condition_failed;
    const size_t unit = span.isa == disasm::Isa::t32 ? 2 : 4;
    block.size = std::min<uint64_t>({span.end - span.start, code.bytes.size(), longest_block}) / unit * unit;
    block.instructions = block.size / 4;
    if (block.size == 0) return found;
    if (span.isa == disasm::Isa::a64) {
        describe_a64(found, code);
        find_target(block, *span.space);
        return found;
    }
    if (block.size == span.end - span.start) block.last = last;
    found.has_inner_branch = has_inner_aarch32_branch(block, code.bytes);
    if (span.isa == disasm::Isa::t32) describe_t32(block, code.bytes);
    return found;
}

}  // namespace cstrace::decode
