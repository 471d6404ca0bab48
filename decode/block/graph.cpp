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

SpanBlock read_span(const Span& span, const disasm::Branch& last) {
    SpanBlock found;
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

}  // namespace

BlockVersion::BlockVersion(const Block& block, const Gap* absence, bool runs_on)
    : fields(block.start.binary, block.start.address, block.size, block.target.binary, block.target.address, absence,
             runs_on) {}

template <typename Kind>
Kind* Blocks::keep(const Kind& found, const AddressSpace& space) {
    Kind* kept = std::pmr::polymorphic_allocator<>(&arena_).new_object<Kind>(found);
    kept->block.id = next_id_++;
    if (is_copy({space.history().get(), found.block.start.binary, found.block.start.bias})) ++copies_;
    return kept;
}

Node Graph::read_node(uint64_t address) {
    Node node;
    const CodeAt code = space_->at(address);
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
    find_target(block, *space_);
    if (block.last.flow != Flow::none) node.allowed = {can_fall_through(block), true};
    node.runs_on = block.last.flow == Flow::none && !node.is_missing() && space_->at(node.end()).bytes.size() >= 4;
    return node;
}

Node& Graph::discover(uint64_t address, Node*& entry) {
    const Node found = read_node(address);
    const auto version_of = [](const Node& node) { return BlockVersion(node.block, node.absence, node.runs_on); };
    if (entry == nullptr) {
        entry = owner_.keep(found, *space_);
    } else if (version_of(*entry) != version_of(found)) {
        versions_.try_emplace({address, version_of(*entry)}, entry);
        Node*& known = versions_[{address, version_of(found)}];
        if (known == nullptr) known = owner_.keep(found, *space_);
        entry = known;
    }
    entry->checked_for = space_;
    return *entry;
}

Node& Graph::link(Node& node, bool taken) {
    Node*& next = node.next[taken ? 1 : 0];
    next = &at(taken && node.block.last.is_branch() ? node.block.target.runtime_address() : node.end());
    if (space_->history()->version_count() > 1) links_.push_back(&next);
    return *next;
}

void Graph::select(const AddressSpace& space) {
    if (&space == space_) return;
    if (owner_.before_unlinking) owner_.before_unlinking();
    for (Node** link : links_) *link = nullptr;
    links_.clear();
    space_ = &space;
}

Graph& Blocks::graph(const AddressSpace& space, bool waits_take_atoms) {
    Graph& graph =
        graphs_.try_emplace({space.history().get(), waits_take_atoms}, space, waits_take_atoms, *this).first->second;
    graph.select(space);
    return graph;
}

void Blocks::select(const AddressSpace& space) {
    for (const bool waits_take_atoms : {false, true}) {
        const auto graph = graphs_.find({space.history().get(), waits_take_atoms});
        if (graph != graphs_.end()) graph->second.select(space);
    }
}

const SpanBlock& Blocks::of(const Span& span, const disasm::Branch& last) {
    const SpanKey key{span.space->history().get(), span.start, span.end, span.isa, span.condition_failed};
    SpanEntry& entry = spans_[key];
    if (entry.checked_for == span.space) return *entry.found;
    const SpanBlock found = read_span(span, last);
    const auto version_of = [](const SpanBlock& each) { return BlockVersion(each.block, nullptr, false); };
    if (entry.found == nullptr) {
        entry.found = keep(found, *span.space);
    } else if (version_of(*entry.found) != version_of(found)) {
        span_versions_.try_emplace({key, version_of(*entry.found)}, entry.found);
        const SpanBlock*& known = span_versions_[{key, version_of(found)}];
        if (known == nullptr) known = keep(found, *span.space);
        entry.found = known;
    }
    entry.checked_for = span.space;
    return *entry.found;
}

const Block& Blocks::adopt(const Block& block) {
    Block& copy = *std::pmr::polymorphic_allocator<>(&arena_).new_object<Block>(block);
    copy.id = next_id_++;
    return copy;
}

// The first load of a binary is never a copy.
bool Blocks::is_copy(const Load& load) {
    constexpr uint32_t never = UINT32_MAX;
    const auto [entry, is_new] = copy_loads_.try_emplace(load, clearings_);
    if (is_new && binaries_seen_.insert(std::get<const Binary*>(load)).second) entry->second = never;
    return entry->second == clearings_;
}

bool Blocks::are_mostly_copies() const {
    constexpr uint32_t worth_clearing = 4096;  // with their tables in an AtomCache, about 3 MB
    return copies_ > std::max(worth_clearing, next_id_ - copies_);
}

void Blocks::clear() {
    graphs_.clear();
    spans_ = {};
    span_versions_.clear();
    arena_.release();
    next_id_ = copies_ = 0;
    ++clearings_;
}

}  // namespace cstrace::decode
